"""The loops that read and write deep JSON agree with the `json` module."""

import json
import math
from collections.abc import Mapping
from types import MappingProxyType

import pytest
from hypothesis import given, strategies as st

import grammarc
from grammarc.syntax.json_schema.deep_json import dumps_in_a_loop, loads_in_a_loop

SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text('a"\\[é\n', max_size=3)
VALUES = st.recursive(
    SCALARS,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner)
        | st.dictionaries(SCALARS, inner, max_size=3)
        | st.dictionaries(SCALARS, inner, max_size=1).map(MappingProxyType)
    ),
)


def outcome(loads, text):
    try:
        return repr(loads(text))
    except json.JSONDecodeError as error:
        # Python 3.13 words a trailing comma in its own way, and points to the comma.
        is_trailing = "trailing comma" in error.msg or text[: error.pos].rstrip().endswith(",")
        return "after a comma" if is_trailing else (error.msg, error.pos)


@given(VALUES)
def test_writing(value):
    assert dumps_in_a_loop(value, dict, math.inf) == json.dumps(value, default=dict)


@given(VALUES, st.sampled_from([None, 1]), st.data())
def test_reading_sound_and_damaged_text(value, indent, data):
    text = json.dumps(value, default=dict, indent=indent)
    assert repr(loads_in_a_loop(text)) == repr(json.loads(text))
    for at in range(len(text) + 1):
        for damaged in (
            text[:at],
            text[:at] + data.draw(st.sampled_from(["", *'[]{},:" 1'])) + text[at + 1 :],
        ):
            assert outcome(loads_in_a_loop, damaged) == outcome(json.loads, damaged)


def test_a_mapping_without_end_is_refused():
    class Endless(Mapping):
        def __getitem__(self, key):
            return Endless()

        def __iter__(self):
            return iter(["not"])

        def __len__(self):
            return 1

    with pytest.raises(grammarc.LimitError, match="max_nesting"):
        grammarc.parse(Endless())
