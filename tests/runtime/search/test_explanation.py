import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest

from support.search_models import log_softmax, logits_from_scratch
from support.tiny_models import write_tiny_model


def test_explain_shows_the_share_that_the_grammar_removed(generate, llm, model):
    Path("g.gbnf").write_text("root ::= [ -z]")
    result = generate("g.gbnf", "--prompt", "abc", "--raw", "--beams", "2", "--json", "--explain")
    logprobs = log_softmax(logits_from_scratch(llm, llm.tokenize(b"abc")))
    allowed = [t for t in range(len(logprobs)) if re.fullmatch(b"[ -z]", model.vocabulary.token_bytes(t))]
    _, first, *second = result.stderr.splitlines()
    removed = 100 * (1 - np.exp(logprobs[allowed]).sum())
    assert float(first.split()[2].rstrip("%")) == pytest.approx(removed, abs=0.2)
    for line, found in zip(
        second, sorted(json.loads(result.stdout), key=lambda r: -r["logprob"]), strict=True
    ):
        assert f"{found['logprob']:.3f}" in line and repr(found["text"]) in line


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        assert not {"src", "href", "onerror"} & dict(attributes).keys()

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("flags", [["--beams", "3"], ["--max-nodes", "9"], ["--fast-forward", "--seed", "0"]])
def test_the_page_keeps_all_text_as_text(generate, tmp_path, flags):
    markup = "</pre><script>{tree}</script><img src=x onerror=1>&amp;"
    path = write_tiny_model(tmp_path / "markup.gguf", extra_pieces=["<script>", "<img"])
    Path("g.gbnf").write_text(f'root ::= "{markup}" [ab]')
    result = generate(
        "g.gbnf", "--model", str(path), "--raw", "--prompt", markup, "--explain", "page.html", *flags
    )
    page = Page(Path("page.html"))
    assert not {"script", "img", "link"} & set(page.tags) and "meter" in page.tags
    assert page.text.count(markup) == 1 + len(result.stdout.splitlines())
    assert "result 1" in page.text


def test_the_page_shows_a_branch_under_the_token_that_it_replaces(generate):
    Path("g.gbnf").write_text("root ::= [ab]")
    best, other = generate("g.gbnf", "--prompt", "a", "--beams", "4", "--explain", "page.html").stdout.split()
    text = Page(Path("page.html")).text
    assert text.index(f"'{best}' result 1") < text.index(f"or '{other}'") < text.index(f"'{other}' result 2")
