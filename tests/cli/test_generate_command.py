"""`grammarc generate`: its flags, and what it prints."""

import json
from pathlib import Path

import pytest

import grammarc
from support.commands import MANY, WORDS, write_prompts, written_results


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
def test_the_command_prints_what_python_returns(generate, tiny_path, flags, prompt, options):
    expected = grammarc.generate(grammarc.Model.load(tiny_path, n_threads=1), WORDS, prompt, **options)
    printed = generate("g.gbnf", "--prompt", "abc", "--json", *flags)
    assert [grammarc.Result(**fields) for fields in json.loads(printed.stdout)] == expected
    assert (printed.exit_code, printed.stderr) == (0, "")
    assert generate("g.gbnf", "--prompt", "abc", *flags).stdout.splitlines() == [r.text for r in expected]


def test_a_compiled_file_and_a_stream_give_the_same_text(generate, model):
    grammarc.compile(WORDS, model.vocabulary).save("g.grc")
    expected = generate("g.gbnf", "--prompt", "").stdout
    assert grammarc.parse(WORDS).accepts(expected[:-1])
    assert (
        generate("g.grc", "--prompt", "").stdout
        == generate("g.gbnf", "--prompt", "", "--stream").stdout
        == expected
    )


def test_lark_source_says_that_whitespace_is_bounded(generate):
    Path("g.lark").write_text('start: "a"\n%ignore " "\n')
    assert "--max-ignored" in generate("g.lark", "--prompt", "a").stderr
    bounded = generate("g.lark", "--prompt", "a", "--max-ignored", "0")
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
def test_bad_input_exits_with_2_and_changes_no_file(generate, model, arguments, words):
    Path("undefined.gbnf").write_text("root ::= missing")
    Path("empty.gbnf").write_text("root ::= root")
    grammarc.compile(WORDS, model.vocabulary).save("g.grc")
    Path("cut.grc").write_bytes(Path("g.grc").read_bytes()[:-5])
    grammarc.compile('root ::= "a"', grammarc.Vocabulary([b"a", b""], end_tokens=[1])).save("other.grc")
    write_prompts("a")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = generate(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert words in result.stderr and "internal error" not in result.stderr
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_many_prompts_share_their_prefix_and_match_single_runs(generate, decodes):
    shared = "abc yes no " * 10
    message = {"role": "user", "content": shared + "c"}
    write_prompts(shared + "a", {"prompt": shared + "b", "id": 7}, {"messages": [message]})
    assert generate(*MANY, "--beams", "2").exit_code == 0
    assert sum(size > 30 for size in decodes) == 1
    assert [(record["line"], record.get("id")) for record in written_results()] == [
        (1, None),
        (2, 7),
        (3, None),
    ]
    for record, ending in zip(written_results(), "abc", strict=True):
        alone = json.loads(generate("g.gbnf", "--prompt", shared + ending, "--beams", "2", "--json").stdout)
        assert [r["tokens"] for r in record["results"]] == [r["tokens"] for r in alone]
        assert record["results"][0]["score"] == pytest.approx(alone[0]["score"], abs=0.02)
