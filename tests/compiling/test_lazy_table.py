"""`precompute=False`, and what one compile may leave behind for the next."""

import gc
import pickle
import tracemalloc

import pytest

import grammarc
from grammarc.compiling.automaton import common_rules, lowering
from grammarc_runtime.masks import closing, engine
from support.masks import allowed, byte_vocabulary, every_word_vocabulary, feed

VOCABULARY = byte_vocabulary('{"', '":', '"}', "ab", "12", '",')
SCHEMA = {"properties": {"ab": {"type": "string", "maxLength": 40}, "n": {"type": "number"}}}


def saved(compiled, tmp_path):
    compiled.save(tmp_path / "g.grc")
    return (tmp_path / "g.grc").read_bytes()


def numbered_schema(number):
    bounded = {"type": "integer", "minimum": number}
    return {"properties": {f"key{number}": bounded, "name": {"type": "string", "pattern": f"^a{number}+$"}}}


def test_nothing_is_precomputed_until_it_is_saved(tmp_path):
    compiled = grammarc.compile(SCHEMA, VOCABULARY, precompute=False)
    assert compiled.describe()["masks"]["entries"] == 0
    matcher = compiled.matcher()
    assert feed(matcher, '{"ab": "')
    before = allowed(matcher, VOCABULARY)
    assert saved(compiled, tmp_path) == saved(grammarc.compile(SCHEMA, VOCABULARY), tmp_path)
    assert compiled.describe()["masks"]["complete"]
    assert feed(matcher, "x") and allowed(matcher, VOCABULARY) == before


def test_a_pickled_or_adapted_one_is_still_completed(tmp_path):
    compiled = pickle.loads(pickle.dumps(grammarc.compile(SCHEMA, VOCABULARY, precompute=False)))
    padded = grammarc.Vocabulary([*VOCABULARY.pieces, *[b""] * 40], end_tokens=VOCABULARY.end_tokens)
    compiled.for_vocabulary(padded).save(tmp_path / "padded.grc")
    assert grammarc.load(tmp_path / "padded.grc").describe()["masks"]["complete"]
    assert saved(compiled, tmp_path) == saved(grammarc.compile(SCHEMA, VOCABULARY), tmp_path)


def test_precompute_is_a_switch():
    with pytest.raises(grammarc.ArgumentError, match="precompute"):
        grammarc.compile(SCHEMA, VOCABULARY, precompute="no")


@pytest.mark.parametrize("table_bytes", [40_000, 64 << 20])
def test_a_file_is_the_same_whatever_was_compiled_before(table_bytes, tmp_path, monkeypatch):
    limits = grammarc.Limits(max_table_bytes=table_bytes)
    monkeypatch.setattr(lowering, "_common_rules", common_rules.CommonRules())
    first = grammarc.compile(SCHEMA, VOCABULARY, limits=limits)
    assert first.describe()["masks"]["complete"] == (table_bytes > 40_000)
    monkeypatch.setattr(lowering, "_common_rules", common_rules.CommonRules())
    for number in range(3):
        other = grammarc.Vocabulary([b'"', b"1", b"{", b"}", b""], end_tokens=[4]) if number else VOCABULARY
        allowed(grammarc.compile(numbered_schema(number), other, precompute=False).matcher(), other)
    assert saved(grammarc.compile(SCHEMA, VOCABULARY, limits=limits), tmp_path) == saved(first, tmp_path)


def test_a_hopeless_table_is_given_up_early(monkeypatch):
    work, export = [], engine.Engine.export_table

    def noting_work(self, **options):
        work.append(self.work_done)
        return export(self, **options)

    monkeypatch.setattr(engine.Engine, "export_table", noting_work)
    limits = grammarc.Limits(max_table_bytes=1 << 20)
    text = "root ::= " + " ".join(["[abcé]"] * 3000)
    compiled = grammarc.compile(text, every_word_vocabulary("abcé", 6), limits=limits)
    assert not compiled.describe()["masks"]["complete"]
    assert 0 < work[0] < limits.max_table_bytes * closing._WORK_PER_TABLE_BYTE / 4


@pytest.mark.slow
def test_many_schemas_leave_memory_flat():
    """Kernels allocate through Python, so their memory is traced too. Every cache is full after 700."""

    def held_after(numbers):
        for number in numbers:
            compiled = grammarc.compile(numbered_schema(number), VOCABULARY, precompute=False)
            assert allowed(compiled.matcher(), VOCABULARY)
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        filled, later = held_after(range(1000, 1700)), held_after(range(1700, 2000))
    finally:
        tracemalloc.stop()
    assert later - filled < 300 * 1000
