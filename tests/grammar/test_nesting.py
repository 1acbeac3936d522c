"""Deep grammars are read in a child process, and the caller's own process is left as it was."""

import gc
import os
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from types import MappingProxyType

import pydantic
import pytest

import grammarc
from grammarc import Limits
from grammarc.grammar.nesting import with_deep_stack
from grammarc.syntax.json_schema.deep_models import describe_deeply
from support import deep_calls
from support.masks import byte_vocabulary

DEEP_REGEX = "(a" * 900 + ")?" * 900
ROOMY = Limits(max_nesting=50_000)


def negated(schema, times):
    for _ in range(times):
        schema = {"not": schema}
    return schema


def in_child(function, *arguments):
    return with_deep_stack(partial(deep_calls.far_down, 2_000, function, *arguments), Limits(), "deep.lark")


@pytest.mark.parametrize(
    "job",
    [
        lambda: grammarc.parse({"properties": {f"key{n}": {"type": "string"} for n in range(500)}}),
        lambda: grammarc.parse(DEEP_REGEX, syntax="regex"),
        lambda: grammarc.parse(negated({"type": "null"}, 900)),
        lambda: grammarc.compile({"type": "object"}, byte_vocabulary()),
    ],
    ids=["parse", "deep regex", "deep schema", "compile"],
)
def test_another_thread_sees_no_setting_change(job, monkeypatch):
    def settings():
        return gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), sys.getrecursionlimit()

    job()  # The imports and the kernels of other libraries are not under test.
    # Merely asking for this size resets it, so calls are recorded instead.
    monkeypatch.setattr(threading, "stack_size", (stack_sizes := []).append)
    before, seen, interval = settings(), set(), sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(job)
            while not seen or not running.done():
                seen.add(settings())
    finally:
        sys.setswitchinterval(interval)
    assert running.result() and seen == {before} and not stack_sizes


def test_only_what_overflows_leaves_the_process():
    assert with_deep_stack(partial(os.getpid), Limits(), "shallow") == os.getpid() != in_child(os.getpid)


def test_recursion_through_c_goes_past_its_fixed_limit():
    assert with_deep_stack(partial(deep_calls.levels_through_c, 20_000), ROOMY, "deep") == 20_000


def test_endless_recursion_ends():
    with pytest.raises(grammarc.LimitError, match=r"endless: .* max_nesting"):
        with_deep_stack(partial(deep_calls.far_down, 10**9, int), Limits(max_nesting=1), "endless")


def test_a_warning_comes_back_placed():
    text = '{"not":\n' * 900 + '{"uniqueItems": true}' + "}" * 900
    with pytest.warns(grammarc.GrammarWarning, match="uniqueItems is left out") as caught:
        grammarc.parse(text, syntax="json-schema", lenient=True)
    assert [(each.message.line, each.filename) for each in caught] == [(901, __file__)]


def test_a_fault_of_ours_keeps_its_type_and_says_where_it_was():
    with pytest.raises(ZeroDivisionError) as caught:
        in_child(divmod, 1, 0)
    assert "far_down" in caught.value.__notes__[0]


def test_what_the_child_prints_is_no_part_of_its_answer():
    assert in_child(os.write, 1, b"noise") == 5


@pytest.mark.parametrize("executable", [None, "no-such-python"])
def test_a_child_that_cannot_start(executable, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", executable and str(tmp_path / executable))
    with pytest.raises(grammarc.LimitError, match=r"second Python process, .* start"):
        grammarc.parse(DEEP_REGEX, syntax="regex")


def test_a_frozen_program_is_not_started_again(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(grammarc.LimitError, match="no Python to start"):
        grammarc.parse(DEEP_REGEX, syntax="regex")


def test_a_child_that_dies():
    with pytest.raises(grammarc.LimitError, match=r"deep\.lark: .* ended with status 7"):
        in_child(os._exit, 7)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals and named pipes")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_no_child_outlives_its_caller(how, tmp_path):
    """The script has no `__main__` guard. The pipe reaches its end only when the child has gone."""
    os.mkfifo(pipe := tmp_path / "pipe")
    (script := tmp_path / "script.py").write_text(
        f"import signal, sys; sys.path[:] = {sys.path!r}\n"
        "from functools import partial\n"
        "from grammarc import Limits\n"
        "from grammarc.grammar.nesting import with_deep_stack\n"
        "from support.deep_calls import far_down, hold_open\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try:\n"
        f"    with_deep_stack(partial(far_down, 2000, hold_open, {str(pipe)!r}), Limits(), 'deep')\n"
        "except KeyboardInterrupt:\n"
        "    input()\n"
    )
    with subprocess.Popen([sys.executable, script], stdin=subprocess.PIPE) as caller, pipe.open() as held:
        caller.send_signal(getattr(signal, how))
        assert held.read() == ""
        caller.communicate(b"\n")
    assert caller.returncode == (0 if how == "SIGINT" else -signal.SIGKILL)


def test_documents_of_every_kind_reach_the_child(tmp_path):
    class Local(pydantic.BaseModel):
        a: int

    (path := tmp_path / "file.json").write_text('{"const": "file"}')
    documents = {
        "deep": MappingProxyType({"default": negated(True, 12_000), **negated({"type": "null"}, 900)}),
        "model": Local,
        "file": path,
        "faulty": {"const": {1}},
    }
    schema = {"anyOf": [{"$ref": name} for name in ("deep", "model", "file")]}
    grammar = grammarc.parse(schema, documents=documents, limits=ROOMY)
    assert all(map(grammar.accepts, ("null", '{"a": 1}', '"file"'))) and not grammar.accepts("1")
    with pytest.raises(grammarc.GrammarError, match="faulty: the schema is not JSON: it holds a set"):
        grammarc.parse(negated({"$ref": "faulty"}, 900), documents=documents)


def test_tools_too_deep_to_pickle():
    def tools(innermost):
        parameters = {"properties": {"a": negated(innermost, 900)}, "default": negated(True, 12_000)}
        return grammarc.ToolCalls([{"name": "f", "parameters": parameters}], format="hermes", limits=ROOMY)

    reply = '<tool_call>\n{"name": "f", "arguments": {"a": null}}\n</tool_call>'
    calls = tools({"type": "null"})
    assert calls.grammar.accepts(reply) and not calls.grammar.accepts(reply.replace("null", "1"))
    assert calls.parse(reply)["tool_calls"][0]["function"] == {"name": "f", "arguments": '{"a": null}'}
    with pytest.raises(grammarc.GrammarError, match="tool 'f': unknown type") as caught:
        tools({"type": "nul"})
    assert caught.value.pointer == "/0/parameters/properties/a" + "/not" * 900 + "/type"


def test_a_deep_value_in_a_message():
    with pytest.raises(grammarc.GrammarError, match="unknown type"):
        grammarc.parse({"type": negated(True, 12_000)}, limits=ROOMY)
    with pytest.raises(grammarc.GrammarError, match="only tools of the type"):
        grammarc.ToolCalls([{"type": negated(True, 12_000)}], format="hermes", limits=ROOMY)


def test_a_deep_trigger():
    trigger = re.compile("x" + "(?:a|b" * 300 + "c" + ")" * 300)
    grammar = grammarc.lazy('root ::= "!"', trigger=trigger, required=True)
    assert grammar.accepts("xbba!") and not grammar.accepts("xbb!")


def test_local_models_within_models():
    model = pydantic.create_model("Level0", a=(int, ...))
    for level in range(1, 350):
        model = pydantic.create_model(f"Level{level}", a=(model, ...))
    grammar = grammarc.parse(model)
    assert grammar.accepts('{"a": ' * 350 + "1" + "}" * 350)
    assert not grammar.accepts('{"a": ' * 349 + "1" + "}" * 349)


def test_the_deep_description_of_a_model_is_the_usual_one():
    class Leaf(pydantic.BaseModel):
        kind: int | None = None

    class Tree(pydantic.BaseModel):
        leaves: dict[str, Leaf]
        first: Leaf
        branches: list["Tree"]

    assert describe_deeply(Tree.model_json_schema) == Tree.model_json_schema()
