"""Our side of the plug-in, called as vLLM calls it. tests/real_engines has the real vLLM."""

import json
import logging
import random
import subprocess
import sys
import tomllib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import grammarc
from grammarc.serving import vllm
from grammarc.serving.vllm.backend import Backend, Wish
from grammarc.serving.vllm.constraint import Constraint, Room
from grammarc.serving.vllm.settings import Settings

PIECES = [bytes([byte]) for byte in range(256)] + [b"ab", b'":"', b"", b""]
END, OTHER_END, WIDTH = 258, 259, 300
VOCABULARY = grammarc.Vocabulary(PIECES, end_tokens=[END, OTHER_END])
SCHEMA = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]}


@pytest.fixture(scope="module")
def backend(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shelf")
    (source := folder / "a.json").write_text(json.dumps(SCHEMA, indent=2))
    grammarc.compile(source, VOCABULARY, closed_objects=True).save(folder / "closed.grc")
    grammarc.compile(source, VOCABULARY).save(folder / "open.grc")
    started = Backend(VOCABULARY, WIDTH, Settings(grammars=str(folder)))
    yield started
    started.destroy()


def allowed(constraint):
    array = np.full((2, 10), -1, np.int32)
    constraint.fill_bitmask(SimpleNamespace(numpy=lambda: array), 1)
    return np.flatnonzero(np.unpackbits(array[1].view(np.uint8), bitorder="little")).tolist()


def takes(constraint, text):
    return constraint.validate_tokens([*text.encode(), END]) == [*text.encode(), END]


@pytest.mark.parametrize(
    ("wish", "good", "bad"),
    [
        (Wish("json-schema", json.dumps(SCHEMA)), '{"a": ""}', '{"a": "", "b": 1}'),
        (Wish("json-schema", '{"type": "object"}', compact=True), '{"b":1}', '{"b": 1}'),
        (Wish("choice", '["a|b", "\\""]'), "a|b", "a"),
        (Wish("regex", "a+"), "aa", ""),
        (Wish("gbnf", 'root ::= "a"'), "a", "aa"),
        (Wish("llguidance", 'start: "a"{2,3}'), "aa", "a"),
        (
            Wish("structural-tag", '{"type": "structural_tag", "format": {"type": "regex", "pattern": "a"}}'),
            "a",
            "",
        ),
    ],
)
def test_each_kind_of_request(backend, wish, good, bad):
    constraint = backend.submit(wish).result()
    assert takes(constraint, good) and not takes(constraint, bad)


@pytest.mark.parametrize(
    ("wish", "message"),
    [
        (Wish("gbnf", "root ::= b"), "1:10"),
        (Wish("json-schema", "{"), "not valid JSON"),
        (Wish("json-schema", '"root ::= b"'), "an object or a boolean"),
        (Wish("json-schema", '{"uniqueItems": true}'), "uniqueItems"),
        (Wish("regex", "a" * 600_000), "GRAMMARC_VLLM_MAX_GRAMMAR_BYTES"),
        (Wish("regex", "a", whitespace_pattern=" "), "whitespace_pattern"),
        (Wish("regex", "a", finish="yes"), "grammarc_finish"),
        (Wish("regex", "a{9}", room=Room(9, lambda: 0), finish=1), "max_tokens"),
        (Wish("regex", "[.]", end_tokens=(ord("."),)), "0x2e"),
    ],
)
def test_a_refusal_is_in_the_future(backend, wish, message):
    promised = backend.submit(wish)
    with pytest.raises(grammarc.GrammarcError, match=message):
        promised.result()


def test_a_request_ends_with_its_own_stop_tokens(backend):
    for ends in ((END,), (OTHER_END,), (ord("b"), END)):
        constraint = backend.submit(Wish("regex", "a|[bc]a", end_tokens=ends)).result()
        assert (ord("b") in allowed(constraint)) == (ord("b") not in ends)
        assert constraint.accept_tokens("", [ord("a")]) and allowed(constraint) == list(ends)


def test_a_precompiled_table_is_used_only_where_it_is_the_same(backend, caplog):
    caplog.set_level(logging.INFO)
    text = json.dumps(SCHEMA)
    constraint = backend.submit(Wish("json-schema", text, end_tokens=(END,))).result()
    backend.submit(Wish("json-schema", text, end_tokens=(256,))).result()
    backend.submit(Wish("json-schema", text, compact=True)).result()
    assert caplog.messages == ["using the precompiled grammar closed"]
    plain = Constraint(grammarc.compile(SCHEMA, VOCABULARY, closed_objects=True))
    for token in b'{"a":"b"}':
        assert allowed(constraint) == allowed(plain)
        assert constraint.accept_tokens("", [token]) and plain.accept_tokens("", [token])
    assert allowed(constraint) == [END]


def test_a_slow_compile_holds_up_no_other(backend):
    words = "|".join(f'"{number * 7919:x}"' for number in range(40_000))
    slow = backend.submit(Wish("gbnf", f"root ::= {words}"))
    assert takes(backend.submit(Wish("regex", "quick")).result(), "quick") and not slow.done()
    assert takes(slow.result(), "1eef")


@pytest.mark.parametrize("seed", range(5))
def test_drafts_leave_it_as_a_plain_matcher_is(seed):
    rng, grammar = random.Random(seed), grammarc.compile('root ::= "ab" "ab"? "c"*', VOCABULARY)
    constraint, taken = Constraint(grammar), []
    for _ in range(200):
        draft = rng.choices([*b"abc", 256, END, -1], k=rng.randint(1, 3))
        plain, valid = grammar.matcher(), []
        assert all(map(plain.advance, taken))
        assert constraint.is_terminated() == plain.is_finished
        for token in draft:
            if plain.is_finished or token < 0 or not plain.advance(token):
                break
            valid.append(token)
        assert constraint.validate_tokens(draft) == valid
        accepted = constraint.accept_tokens("", draft)
        assert accepted == (valid == draft or plain.is_finished)
        taken += valid * accepted
        constraint.rollback(back := rng.randint(0, len(taken)) * (rng.random() < 0.2))
        del taken[len(taken) - back :]


def test_ignoring_the_end_allows_only_more_ends():
    constraint = Constraint(grammarc.compile('root ::= "a"', VOCABULARY), ignores_end=True)
    assert constraint.accept_tokens("", [ord("a"), END]) and not constraint.is_terminated()
    assert allowed(constraint) == [END, OTHER_END]


@pytest.mark.parametrize("reasoning", range(12))
def test_the_text_gets_the_room_that_reasoning_left(reasoning):
    written = [0] * reasoning
    constraint = Constraint(grammarc.compile('root ::= "(" "x"* ")"', VOCABULARY), Room(12, written.__len__))
    while len(written) < 12 and not constraint.is_terminated():
        # It would rather never stop.
        written.append(token := max(allowed(constraint), key=lambda each: each == ord("x")))
        assert constraint.accept_tokens("", [token])
    assert len(written) == 12 and constraint.is_terminated() == (reasoning <= 9)


def test_the_entry_point_does_nothing_unless_asked():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    module, function = project["entry-points"]["vllm.general_plugins"]["grammarc"].split(":")
    program = (
        f"import sys, {module} as plugin; plugin.{function}()\n"
        "assert not {'numpy', 'numba', 'lark', 'pebble', 'vllm'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_an_untested_release_is_refused(monkeypatch):
    monkeypatch.setenv("GRAMMARC_VLLM", "1")
    monkeypatch.setattr(vllm, "version", lambda _: "0.99.0+cpu")
    with pytest.raises(grammarc.ArgumentError, match=r"not been tested with vLLM 0\.99\.0; install"):
        vllm.register()


def test_settings_come_from_the_environment(monkeypatch):
    monkeypatch.setenv("GRAMMARC_VLLM_FINISH", "1")
    monkeypatch.setenv("GRAMMARC_VLLM_MAX_COMPILE_SECONDS", "2.5")
    assert Settings.from_environment() == Settings(finish=True, max_compile_seconds=2.5)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [("FINISH", "yes", "1 or 0"), ("COMPILE_WORKERS", "0", "above 0"), ("GRAMMAR", "x", "VLLM_GRAMMARS")],
)
def test_a_bad_setting_is_refused(monkeypatch, name, value, message):
    monkeypatch.setenv(f"GRAMMARC_VLLM_{name}", value)
    with pytest.raises(grammarc.ArgumentError, match=message):
        Settings.from_environment()
