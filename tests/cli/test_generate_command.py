"""`grammarc generate`: its flags, and what it prints."""

import json
import math
from pathlib import Path

import pytest

import grammarc
from grammarc.inference.answering import PosedPrompt
from support.commands import MANY, WORDS, write_prompts, written_results
from support.tiny_models import FIRST_BYTE_TOKEN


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
        (["--raw", "--particles", "9", "--seed", "2"], "abc", {"particles": 9, "seed": 2}),
        (
            [
                "--raw",
                "--beams",
                "3",
                "--repetition-penalty",
                "2",
                "--presence-penalty",
                "1",
                "--frequency-penalty",
                "3",
            ],
            "abc",
            {"beams": 3, "repetition_penalty": 2, "presence_penalty": 1, "frequency_penalty": 3},
        ),
        (
            ["--raw", "--logit-bias", "269=-inf", "--logit-bias", "100=5"],
            "abc",
            {"logit_bias": {269: -math.inf, 100: 5}},
        ),
    ],
)
def test_the_command_prints_what_python_returns(generate, tiny_path, flags, prompt, options):
    expected = grammarc.generate(grammarc.Model.load(tiny_path, n_threads=1), WORDS, prompt, **options)
    printed = generate("g.gbnf", "--prompt", "abc", "--json", *flags)
    assert [grammarc.Result(**fields) for fields in json.loads(printed.stdout)] == expected
    assert printed.exit_code == 0 and (
        "forced" in printed.stderr if expected[0].forced else not printed.stderr
    )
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
        (["g.gbnf", "--prompt", "a", "--logit-bias", "yes"], "as in 13=-5"),
        (["g.gbnf", "--prompt", "a", "--parallel", "2"], "do not go together"),
        (["--parallel", "g.gbnf", "--prompt", "a"], "--parallel needs --tools"),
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


LIKES_X = ("--logit-bias", f"{FIRST_BYTE_TOKEN + ord('x')}=100", "--max-tokens", "30")


@pytest.mark.parametrize(
    ("name", "text", "flags", "advice"),
    [
        ("g.gbnf", 'root ::= (one two)* "."\none ::= "x"\ntwo ::= "x"', [], "raise --max-tokens\n"),
        ("g.gbnf", 'root ::= (one two)* "."\none ::= "x"\ntwo ::= "x"', ["--n-ctx", "40"], "raise --n-ctx\n"),
        (
            "g.lark",
            'start: WORD "end"\nWORD: /[a-z]+/ "!"',
            ["--stream"],
            "`grammarc lint`: WORD stayed open for 27",
        ),
    ],
)
def test_a_forced_result_comes_with_what_to_do(generate, name, text, flags, advice):
    Path(name).write_text(text)
    printed = generate(name, "--prompt", "a", *LIKES_X, *flags)
    assert (
        printed.exit_code == 0
        and "warning: the result was forced" in printed.stderr
        and advice in printed.stderr
    )


def test_forced_is_in_json_in_result_files_and_on_the_page(generate):
    Path("g.json").write_text('{"type": "string"}')
    [fields] = json.loads(
        generate("g.json", "--prompt", "a", "--json", "--explain", "a.html", *LIKES_X).stdout
    )
    assert (
        fields["forced"] is True
        and fields["probability"] == 1
        and fields["value"] == json.loads(fields["text"])
    )
    assert "<b>forced</b>" in Path("a.html").read_text(encoding="utf-8")
    write_prompts("a", "b")
    assert "in.jsonl:2: warning: the result was forced" in generate("g.json", *MANY[1:], *LIKES_X).stderr
    assert [record["results"][0]["forced"] for record in written_results()] == [True, True]


@pytest.mark.parametrize(("flags", "widest"), [([], 3), (["--parallel", "2"], 2), (["--parallel=1"], 1)])
def test_the_prompts_of_a_file_share_decodes(generate, decodes, flags, widest):
    Path("g.gbnf").write_text("root ::= [d-m]{9}")
    write_prompts("d", "e", "f")
    assert generate(*MANY, "--raw", *flags).exit_code == 0
    # A prompt has three tokens, and the later ones share two of them.
    assert max(decodes[1:]) == widest and len(written_results()) == 3


def test_a_value_that_json_cannot_hold_is_left_to_the_text():
    result = grammarc.Result(
        text="[1e999]", tokens=[], logprob=-math.inf, score=0, complete=True, value=[math.inf]
    )
    fields = PosedPrompt((), None).fields_of(result)
    assert "value" not in fields and fields["logprob"] is None
