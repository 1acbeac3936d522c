"""Kernels are compiled once, and a cache that is damaged or cannot be written costs only time."""

import shutil
from pathlib import Path

import pytest

from support.commands import run, start
from support.kernels import ONE_KERNEL, run_python


def messages(cache):
    return run_python(ONE_KERNEL, GRAMMARC_CACHE=str(cache))


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    cache = tmp_path_factory.mktemp("kernels")
    assert "compiling kernels, once" in messages(cache)
    return cache


def test_a_second_run_compiles_nothing(filled):
    assert messages(filled) == ""


DAMAGE = {
    "zeroed": lambda data, other: data[:2048] + bytes(4096) + data[6144:],
    "flipped": lambda data, other: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
    "emptied": lambda data, other: b"",
    "swapped": lambda data, other: other,
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damaged_files_are_made_again(filled, tmp_path, kind):
    files = sorted(shutil.copytree(filled, tmp_path / "cache").rglob("*.kernel"))
    contents = [file.read_bytes() for file in files]
    for number, file in enumerate(files):
        file.write_bytes(DAMAGE[kind](contents[number], contents[number - 1]))
    damaged = [file.read_bytes() for file in files]
    [message] = messages(tmp_path / "cache").splitlines()
    assert "compiling kernels" in message
    assert all(file.read_bytes() != data for file, data in zip(files, damaged, strict=True))


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").write_text("")
    said = messages(tmp_path / "file")
    assert "set GRAMMARC_CACHE" in said and "Warning" not in said


def test_after_warming_up_nothing_is_compiled_or_loaded():
    program = """
import importlib, pkgutil
import grammarc, grammarc_runtime.kernels as package
grammarc.warm_up()
for folder in (package, importlib.import_module("grammarc.compiling.automaton.kernels")):
    for module in pkgutil.iter_modules(folder.__path__):
        importlib.import_module(f"{folder.__name__}.{module.name}")
assert all(len(kernel.signatures) == 1 for kernel in package.jit.KERNELS) and len(package.jit.KERNELS) > 10
"""
    assert "Warning" not in run_python(program)


def test_the_command_says_where_the_kernels_are():
    result = run("warm-up")
    assert result.exit_code == 0
    assert any(Path(result.stdout.split(", in ")[1].strip()).glob("*rank_tokens*"))


def test_the_command_fails_if_a_kernel_cannot_be_kept():
    before = "from grammarc_runtime.kernels import cache; cache.unsaved.add('ranking.rank_tokens')"
    process = start("warm-up", before=before)
    assert "could not be kept" in process.communicate()[1] and process.returncode == 2
