"""`package.module:Type`, in the commands and in `[tool.grammarc]`."""

import sys
from pathlib import Path

import pytest

import grammarc
from support.commands import commit, run, start, write, write_tokenizer

ORDER = "import pydantic\nclass Order(pydantic.BaseModel, extra='forbid'):\n    size: {}\n"


@pytest.fixture(autouse=True)
def shop(folder):
    write("src/shop/__init__.py", "")
    write("src/shop/models.py", ORDER.format("bool"))
    write_tokenizer()
    write(
        "pyproject.toml",
        '[tool.grammarc]\ngrammars = ["src/shop.models:Order"]\nvocabularies = { v = "tokenizer.json" }\n'
        'options = { whitespace = "compact" }',
    )
    yield
    forget()


def forget():
    for name in ("shop", "shop.models"):
        sys.modules.pop(name, None)


def change(kind):
    write("src/shop/models.py", ORDER.format(kind))
    forget()


def test_each_command_takes_a_type(monkeypatch):
    monkeypatch.chdir("src")
    name = "shop.models:Order"
    assert run("match", name, stdin=b'{"size": true}').exit_code == 0
    assert run("match", name, stdin=b'{"size": 1}').exit_code == 1
    assert run("sample", name, "--cover", "--whitespace", "compact").stdout.count('{"size":') == 2
    assert run("lint", name).exit_code == 0
    write("Order.examples.toml", """accept = ['{"size": 1}']""")
    assert "Order.examples.toml" in run("test", name, "-n", 3).stdout
    assert run("compile", name, "--vocab", "../tokenizer.json").exit_code == 0
    # This vocabulary has no whitespace.
    assert grammarc.load(Path("Order.grc")).matcher().forced_bytes() == b'{"size":'


def test_a_build_is_stale_once_the_type_has_changed():
    assert run("build").exit_code == 0 and Path("build/grammars/v/Order.grc").exists()
    change("bool  # Only a comment is new.")
    assert run("build", "--check").exit_code == 0
    change("int")
    assert run("build", "--check").exit_code == 1


def test_diff_imports_the_type_as_it_was():
    commit()
    change("pydantic.PositiveInt")
    for named in ((), ("src/shop.models:Order",)):
        printed, _ = (command := start("diff", "--against", "HEAD", *named)).communicate()
        assert command.returncode == 1
        assert '- "{\\"size\\":true}"' in printed and '+ "{\\"size\\":1}"' in printed


def test_a_module_that_the_revision_lacks_is_new():
    Path("src/shop").rename("src/other")
    commit()
    Path("src/other").rename("src/shop")
    printed, _ = (command := start("diff", "--against", "HEAD", "--breaking")).communicate()
    assert command.returncode == 0 and "all its texts were gained" in printed


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("shops:Order", "no module shops is installed"),
        ("src/shop.models:Odrer", "has no Odrer"),
        ("src/shop.models:pydantic", "name a type"),
        ("broken:Order", "ZeroDivisionError"),
        ("lib/json:Order", "already imported"),
        ("notes:words.gbnf", "cannot read the file"),
    ],
)
def test_a_name_that_is_no_type(name, words):
    write("broken.py", "1 / 0")
    write("lib/json.py", "")
    result = run("sample", name)
    assert result.exit_code == 2 and words in result.stderr
