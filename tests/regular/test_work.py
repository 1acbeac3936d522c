"""The bound on the work of a whole grammar."""

import pytest

from grammarc import LimitError, Limits, ToolCalls
from grammarc.syntax import read_quietly

# Each pattern is within the limit by itself.
LOW = Limits(max_regex_states=600)


def many_patterns(count):
    return {"properties": {f"p{n}": {"pattern": f"^[ab]*a[ab]{{8}}{n}$"} for n in range(count)}}


def test_many_patterns_are_refused_whatever_was_read_before():
    for count in (3, 6):
        assert read_quietly(many_patterns(count), limits=LOW).accepts("{}")
    for lenient in (False, True):
        with pytest.raises(
            LimitError, match=r"together with the rest of the grammar.*max_regex_states = 600"
        ):
            read_quietly(many_patterns(12), limits=LOW, lenient=lenient)
    assert read_quietly(many_patterns(12), limits=Limits(max_regex_states=20_000)).accepts("{}")


def test_a_pattern_is_paid_for_once():
    schema = {"properties": {f"p{n}": {"pattern": "^[ab]*a[ab]{8}$"} for n in range(100)}}
    assert read_quietly(schema, limits=LOW).accepts("{}")


def test_terminals_and_tools_are_bounded_too():
    with pytest.raises(LimitError, match="together with the rest"):
        read_quietly(
            "start: " + " ".join(f"/[ab]*a[ab]{{7}}{n}/" for n in range(40)), syntax="lark", limits=LOW
        )
    tool = {"name": "f", "parameters": {"type": "object", **many_patterns(12)}}
    with pytest.raises(LimitError, match="together with the rest"):
        ToolCalls([tool], format="hermes", limits=LOW)


def test_a_huge_minimum_beside_a_pattern_is_refused():
    with pytest.raises(LimitError, match="max_regex_states"):
        read_quietly({"pattern": "ab", "minLength": 10**9}, limits=LOW)
