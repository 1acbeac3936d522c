"""The example project and the pre-commit hooks."""

import re
import runpy
import shutil
import sys
from pathlib import Path

import pytest

from support.commands import run, write

ROOT = Path(__file__).parents[2]


@pytest.fixture(autouse=True)
def example(folder):
    shutil.copytree(
        ROOT / "examples/project", folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build")
    )
    yield
    # The next test has the oracle in another folder.
    sys.modules.pop("cafe", None)


def test_it_goes_from_grammar_to_inference(monkeypatch, capsys):
    for arguments in (["lint"], ["test", "-n", 5, "--seed", 0], ["build", "-j", 1], ["build", "--check"]):
        assert run(*arguments).exit_code == 0
    monkeypatch.setattr(sys, "argv", ["take_order.py"])
    runpy.run_path("take_order.py", run_name="__main__")
    assert re.fullmatch(r"\d+ .*(tea|coffee|cocoa): \d+ cents\n", capsys.readouterr().out)


def test_each_hook_fails_on_a_faulty_grammar():
    faulty = Path("grammars/order.gbnf").read_text().replace("[1-9]", "[0-9]")
    write("grammars/order.gbnf", f'{faulty}unused ::= "x"')
    write("grammars/receipt.json", '{"type": "null"}')
    entries = re.findall("entry: grammarc (.*)", (ROOT / ".pre-commit-hooks.yaml").read_text())
    assert [run(*entry.split()).exit_code for entry in entries] == [1, 1, 1]
