"""`grammarc generate`: one prompt, many prompts, and explanations."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import grammarc
from grammarc.cli import generate as generate_command, generate_many, main
from support.search_models import log_softmax, logits_from_scratch
from support.tiny_models import write_tiny_model

WORDS = 'root ::= "yes" | "no" | "abc" "é"?'
MANY = ("g.gbnf", "--input", "in.jsonl", "-o", "out.jsonl")


@pytest.fixture
def run(tiny_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GRAMMARC_TRACEBACK", raising=False)
    Path("g.gbnf").write_text(WORDS, encoding="utf-8")

    def run(*arguments, stdin=b""):
        arguments = ("generate", "--model", str(tiny_path), "--n-threads", "1", *arguments)
        return CliRunner().invoke(main, arguments, input=stdin, catch_exceptions=False)

    return run


def write_lines(*values):
    Path("in.jsonl").write_text("".join(json.dumps(value) + "\n" for value in values))


def records():
    return [json.loads(line) for line in Path("out.jsonl").read_bytes().splitlines()]


@pytest.mark.parametrize(
    ("flags", "prompt", "options"),
    [
        (["--beams", "3"], [{"role": "user", "content": "abc"}], {"beams": 3}),
        (["--system", "s"], [{"role": "system", "content": "s"}, {"role": "user", "content": "abc"}], {}),
        (["--raw", "--seed", "1", "-n", "3", "--top-k", "2"], "abc", {"seed": 1, "n": 3, "top_k": 2}),
        (
            ["--raw", "--search", "best-first", "--no-count-end"],
            "abc",
            {"max_nodes": 1000, "count_end": False},
        ),
        (["--raw", "--no-finish", "--max-tokens", "0"], "abc", {"finish": False, "max_tokens": 0}),
    ],
)
def test_the_command_prints_what_python_returns(run, tiny_path, flags, prompt, options):
    expected = grammarc.generate(grammarc.Model.load(tiny_path, n_threads=1), WORDS, prompt, **options)
    printed = run("g.gbnf", "--prompt", "abc", "--json", *flags)
    assert [grammarc.Result(**fields) for fields in json.loads(printed.stdout)] == expected
    assert (printed.exit_code, printed.stderr) == (0, "")
    assert run("g.gbnf", "--prompt", "abc", *flags).stdout.splitlines() == [r.text for r in expected]


def test_a_compiled_file_and_a_stream_give_the_same_text(run, model):
    grammarc.compile(WORDS, model.vocabulary).save("g.grc")
    expected = run("g.gbnf", "--prompt", "").stdout
    assert grammarc.parse(WORDS).accepts(expected[:-1])
    assert run("g.grc", "--prompt", "").stdout == run("g.gbnf", "--prompt", "", "--stream").stdout == expected


def test_lark_source_says_that_whitespace_is_bounded(run):
    Path("g.lark").write_text('start: "a"\n%ignore " "\n')
    assert "--max-ignored" in run("g.lark", "--prompt", "a").stderr
    bounded = run("g.lark", "--prompt", "a", "--max-ignored", "0")
    assert (bounded.stdout, bounded.stderr) == ("a\n", "")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["g.gbnf"], "give --prompt"),
        (["absent.gbnf", "--prompt", "a"], "absent.gbnf: cannot read"),
        (["undefined.gbnf", "--prompt", "a"], "undefined.gbnf:1:10"),
        (["empty.gbnf", "--prompt", "a"], "empty"),
        (["cut.grc", "--prompt", "a"], "cut.grc"),
        (["other.grc", "--prompt", "a"], "token"),
        (["g.grc", "--prompt", "a", "--start", "x"], "start has no effect"),
        (["g.gbnf", "--prompt", "a", "--model", "g.gbnf"], "GGUF"),
        (["g.gbnf", "--prompt", "a b " * 40, "--n-ctx", "32"], "prompt is too long"),
        (["g.gbnf", "--prompt", "a", "--max-tokens", "0"], "max_tokens"),
        (["g.gbnf", "--prompt", "a", "--beams", "0"], "beams must be at least 1"),
        (["g.gbnf", "--prompt", "a", "--beams", "2", "--stream"], "streamed"),
        (["g.gbnf", "--prompt", "a", "--beams", "2", "--seed", "1"], "seed is an option"),
        (["g.gbnf", "--prompt", "a", "--raw", "--system", "s"], "do not go together"),
        (["g.gbnf", "--prompt", "a", "--explain", "g.gbnf"], ".html"),
        (["g.gbnf", "--prompt", "a", "--explain", "absent/page.html"], "no folder absent"),
        (["g.gbnf", "--prompt", "a", "-o", "out.jsonl"], "--input"),
        (["g.gbnf", "--input", "absent.jsonl"], "cannot read the prompts"),
        (["g.gbnf", "--input", "in.jsonl", "-o", "in.jsonl"], "not a result"),
        (["g.gbnf", "--input", "in.jsonl", "-o", "g.gbnf"], "not a result"),
        ([*MANY, "--max-tokens", "0"], "max_tokens"),
    ],
)
def test_bad_input_exits_with_2_and_changes_no_file(run, model, arguments, words):
    Path("undefined.gbnf").write_text("root ::= missing")
    Path("empty.gbnf").write_text("root ::= root")
    grammarc.compile(WORDS, model.vocabulary).save("g.grc")
    Path("cut.grc").write_bytes(Path("g.grc").read_bytes()[:-5])
    grammarc.compile('root ::= "a"', grammarc.Vocabulary([b"a", b""], end_tokens=[1])).save("other.grc")
    write_lines("a")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = run(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr and "internal error" not in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_many_prompts_share_their_prefix_and_match_single_runs(run, decodes):
    shared = "abc yes no " * 10
    message = {"role": "user", "content": shared + "c"}
    write_lines(shared + "a", {"prompt": shared + "b", "id": 7}, {"messages": [message]})
    assert run(*MANY, "--beams", "2").exit_code == 0
    assert sum(size > 30 for size in decodes) == 1
    assert [(record["line"], record.get("id")) for record in records()] == [(1, None), (2, 7), (3, None)]
    for record, ending in zip(records(), "abc", strict=True):
        alone = json.loads(run("g.gbnf", "--prompt", shared + ending, "--beams", "2", "--json").stdout)
        assert [r["tokens"] for r in record["results"]] == [r["tokens"] for r in alone]
        assert record["results"][0]["score"] == pytest.approx(alone[0]["score"], abs=0.02)


def test_bad_lines_are_reported_and_skipped(run):
    bad = [
        b"{broken",
        b"3",
        b'{"prompt": 3}',
        b'{"prompt": "a", "messages": []}',
        b'{"messages": [1, 2]}',
        b'{"messages": [{"role": "user"}]}',
        b'{"prompt": "a", "id": NaN}',
        b'{"prompt": "a", "id": 1e999}',
        b'"\xff"',
        b'"\\ud800"',
        b"[" * 100_000,
        json.dumps("a b " * 999).encode(),
    ]
    Path("in.jsonl").write_bytes(b"\n".join([b'"a"', *bad, b"", b'{"prompt": "b", "id": "\\ud800"}']))
    result = run(*MANY)
    assert result.exit_code == 1
    assert re.findall(r"^in\.jsonl:(\d+): skipped", result.stderr, re.M) == [
        str(2 + n) for n in range(len(bad))
    ]
    assert [(record["line"], record.get("id")) for record in records()] == [
        (1, None),
        (len(bad) + 3, "\ud800"),
    ]


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_prompts_are_read_as_editors_save_them(run, encoding, newline):
    text = '"é\u2028a"\n\n{"prompt": "b"}\n'
    expected = run("g.gbnf", "--input", "-", stdin=text.encode())
    assert len(expected.stdout_bytes.splitlines()) == 2
    assert (
        run("g.gbnf", "--input", "-", stdin=text.replace("\n", newline).encode(encoding)).stdout
        == expected.stdout
    )


@pytest.mark.parametrize("prompts", [["a", "b"], {"messages": [{"role": "user", "content": "a"}]}])
def test_indented_json_is_not_taken_for_lines(run, prompts):
    result = run("g.gbnf", "--input", "-", stdin=json.dumps(prompts, indent=2).encode())
    assert (result.exit_code, result.stdout) == (2, "")
    assert "one JSON value over several lines" in result.stderr


def test_an_interrupted_run_resumes(run, monkeypatch):
    write_lines("a", "b", "a", "c")
    searches, search = [], generate_command.run_search

    def third_is_interrupted(*arguments):
        searches.append(len(records()))
        if len(searches) == 3:
            raise KeyboardInterrupt
        return search(*arguments)

    monkeypatch.setattr(generate_command, "run_search", third_is_interrupted)
    assert run(*MANY).exit_code == 130
    assert "2 of 4 already done" in run(*MANY).stderr
    assert searches == [0, 1, 2, 2, 3]
    assert [record["line"] for record in records()] == [1, 2, 3, 4]


@pytest.mark.parametrize("lost", [1, 2, 40, "all but 3"])
def test_a_run_killed_in_the_middle_of_a_line_resumes(run, lost):
    write_lines("a", "b")
    run(*MANY)
    whole, texts = Path("out.jsonl").read_bytes(), [record["results"][0]["text"] for record in records()]
    Path("out.jsonl").write_bytes(whole[: whole.index(b"\n") + 4 if lost == "all but 3" else -lost])
    write_lines("a", "b", "a")
    assert run(*MANY).exit_code == 0
    assert [record["results"][0]["text"] for record in records()] == [*texts, texts[0]]


def test_reformatting_the_input_repeats_no_work(run):
    write_lines({"id": 1, "prompt": "é"})
    run(*MANY)
    Path("in.jsonl").write_text('\n{"note":0,"prompt":"é","id":1}', encoding="utf-8")
    assert "1 of 1 already done" in run(*MANY).stderr
    assert len(records()) == 1


def test_results_of_another_setup_or_a_live_run_are_left_alone(run):
    write_lines("a")
    run(*MANY)
    before = Path("out.jsonl").read_bytes()
    write_lines("a", "b")
    assert "another grammar, model or options" in run(*MANY, "--beams", "2").stderr
    with generate_many._resume(Path("out.jsonl"), records()[0]["run"]):
        assert "another run" in run(*MANY).stderr
    Path("g.gbnf").write_text('root ::= "no"')
    assert "another grammar" in run(*MANY).stderr
    assert Path("out.jsonl").read_bytes() == before


def test_explain_shows_the_share_that_the_grammar_removed(run, llm, model):
    Path("g.gbnf").write_text("root ::= [ -z]")
    result = run("g.gbnf", "--prompt", "abc", "--raw", "--beams", "2", "--json", "--explain")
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
def test_the_page_keeps_all_text_as_text(run, tmp_path, flags):
    markup = "</pre><script>{tree}</script><img src=x onerror=1>&amp;"
    path = write_tiny_model(tmp_path / "markup.gguf", extra_pieces=["<script>", "<img"])
    Path("g.gbnf").write_text(f'root ::= "{markup}" [ab]')
    result = run(
        "g.gbnf", "--model", str(path), "--raw", "--prompt", markup, "--explain", "page.html", *flags
    )
    page = Page(Path("page.html"))
    assert not {"script", "img", "link"} & set(page.tags) and "meter" in page.tags
    assert page.text.count(markup) == 1 + len(result.stdout.splitlines())
    assert "result 1" in page.text


def test_the_page_shows_a_branch_under_the_token_that_it_replaces(run):
    Path("g.gbnf").write_text("root ::= [ab]")
    best, other = run("g.gbnf", "--prompt", "a", "--beams", "4", "--explain", "page.html").stdout.split()
    text = Page(Path("page.html")).text
    assert text.index(f"'{best}' result 1") < text.index(f"or '{other}'") < text.index(f"'{other}' result 2")
