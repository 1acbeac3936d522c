"""The compile cache: when it hits, when it must not, and what it survives."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import grammarc
from grammarc import GrammarWarning, Limits
from grammarc.compiling import cache as compile_cache, compiler
from grammarc.compiling.cache import compile_cached

VOCABULARY = grammarc.Vocabulary([b"a", b"b", b"c", b""], end_tokens=[3])
TEXT = 'root ::= "a" | other\nother ::= "b"'


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(compile_cache, "cache_folder", lambda name: tmp_path / "cache" / name)
    return tmp_path / "cache" / "grammars"


@pytest.fixture
def compiles(folder, monkeypatch):
    calls, real = [], compiler.compile

    def counted(*arguments, **options):
        calls.append(arguments)
        return real(*arguments, **options)

    monkeypatch.setattr(compiler, "compile", counted)
    return calls


def first_tokens(compiled):
    return [token for token in range(3) if compiled.matcher().advance(token)]


def test_the_same_content_is_compiled_once(compiles, tmp_path):
    (tmp_path / "copy.gbnf").write_text(TEXT)
    for source in (TEXT, TEXT, tmp_path / "copy.gbnf"):
        assert first_tokens(compile_cached(source, VOCABULARY)) == [0, 1]
    assert len(compiles) == 1
    for _ in range(2):
        assert first_tokens(compile_cached(grammarc.parse(TEXT), VOCABULARY)) == [0, 1]
    assert len(compiles) == 2


def test_all_that_shapes_the_result_is_in_the_key(compiles, monkeypatch):
    compile_cached(TEXT, VOCABULARY)
    assert first_tokens(compile_cached(TEXT.replace('"a"', '"c"'), VOCABULARY)) == [1, 2]
    assert first_tokens(compile_cached(TEXT, VOCABULARY, start="other")) == [1]
    assert first_tokens(
        compile_cached(TEXT, grammarc.Vocabulary([b"c", b"a", b"b", b""], end_tokens=[3]))
    ) == [1, 2]
    compile_cached(TEXT, VOCABULARY, limits=Limits(max_table_bytes=1))
    monkeypatch.setattr(compile_cache, "_code_digest", lambda: "a later version")
    compile_cached(TEXT, VOCABULARY)
    assert len(compiles) == 6
    assert first_tokens(compile_cached(grammarc.parse(TEXT), VOCABULARY)) == [0, 1]
    assert first_tokens(compile_cached(grammarc.parse(TEXT, start="other"), VOCABULARY)) == [1]


def test_an_edit_to_an_imported_file_is_seen(compiles, tmp_path):
    main = tmp_path / "main.lark"
    main.write_text("%import .words.WORD\nstart: WORD\n")
    for letter, token in [("a", 0), ("b", 1), ("a", 0)]:
        (tmp_path / "words.lark").write_text(f'WORD: "{letter}"\n')
        assert first_tokens(compile_cached(main, VOCABULARY)) == [token]
    assert len(compiles) == 2


def test_a_hit_still_warns(compiles):
    for _ in range(2):
        with pytest.warns(GrammarWarning) as caught:
            compile_cached('root ::= "a"\nroot ::= "b"', VOCABULARY)
        assert len(caught) == 1
    assert len(compiles) == 1


def test_a_damaged_entry_is_replaced(folder):
    compile_cached(TEXT, VOCABULARY)
    [entry] = folder.iterdir()
    whole = entry.read_bytes()
    entry.write_bytes(whole[:-9])
    assert first_tokens(compile_cached(TEXT, VOCABULARY)) == [0, 1]
    assert entry.read_bytes() == whole


def test_an_unusable_folder_costs_only_time(folder):
    folder.parent.write_text("a file where the folder should be")
    assert first_tokens(compile_cached(TEXT, VOCABULARY)) == [0, 1]


def test_the_least_recently_used_entry_goes_first(folder, compiles, monkeypatch):
    texts = [f'root ::= "{letter}"' for letter in "abc"]
    for text in texts[:2]:
        compile_cached(text, VOCABULARY)
    (folder / ".killed.tmp").write_text("half a file")
    for entry in folder.iterdir():
        os.utime(entry, (0, 0))
    size = max(entry.stat().st_size for entry in folder.iterdir())
    monkeypatch.setattr(compile_cache, "MAX_CACHE_BYTES", 2.5 * size)
    for text in (texts[0], texts[2], texts[0], texts[2]):
        compile_cached(text, VOCABULARY)
    assert len(compiles) == 3 and len(list(folder.iterdir())) == 2


def test_concurrent_writers_and_evictions_give_right_grammars(folder, monkeypatch):
    monkeypatch.setattr(compile_cache, "MAX_CACHE_BYTES", 1)
    jobs = [0, 1, 2] * 12
    with ThreadPoolExecutor(6) as pool:
        found = pool.map(
            lambda job: first_tokens(compile_cached(f'root ::= "{"abc"[job]}"', VOCABULARY)), jobs
        )
    assert list(found) == [[job] for job in jobs]
    assert not list(folder.iterdir())


def test_no_mask_is_computed_before_a_text_needs_it(folder):
    for _ in ("a miss", "a hit"):
        compiled = compile_cached(TEXT, VOCABULARY)
        assert compiled.describe()["masks"]["entries"] == 0
        assert first_tokens(compiled) == [0, 1]
