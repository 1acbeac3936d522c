"""Runs the examples of the README and the manual. Those of one page share a folder, and run in order."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import grammarc

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# These pages say that their examples run in examples/project.
IN_PROJECT = {"building.md", "testing.md"}
INSTALLING = re.compile(r"python3 -m venv \.venv && \.venv/bin/pip install [^&]* && \.venv/bin/")
# Lines that install, run these tests, fuzz for minutes, or need the benchmarks' data.
NOT_RUN = re.compile(
    r"^.*(pip install|pytest|\.ci/run|grammarc_fuzz\.targets|tests/benchmarks/).*\n", re.MULTILINE
)


def pages():
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]:
        blocks = BLOCK.findall(page.read_text(encoding="utf-8"))
        needs_model = any("SmolLM2" in text for _, text in blocks)
        if any(kind in ("python", "sh", "console") and NOT_RUN.sub("", text) for kind, text in blocks):
            marks = [pytest.mark.download] if needs_model else []
            marks += [pytest.mark.slow] if needs_model or page.name in IN_PROJECT else []
            yield pytest.param(page.name, blocks, id=page.name, marks=marks)


def run(*command, check=True):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    done = subprocess.run(command, env=os.environ | {"PATH": path}, stdin=subprocess.DEVNULL, **output)
    assert done.returncode == 0 or not check, f"{command[-1]}\n{done.stdout}"
    return done.stdout


def check_console(text):
    """Output that is cut short with `...` is a model's, and only its first line is the same everywhere."""
    commands = re.findall(r"^\$ ((?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", text, re.MULTILINE)
    assert commands
    for command, shown in commands:
        printed = run("bash", "-c", command, check=False)
        if shown.endswith("...\n"):
            assert shown.splitlines()[0] in printed.splitlines()
        else:
            assert printed.startswith(shown)


def check_python(program):
    """A comment after a `print` shows its output."""
    Path("test_example.py").write_text(program, encoding="utf-8")
    printed = run(sys.executable, *(["-m", "pytest"] if "\ndef test_" in program else []), "test_example.py")
    for shown in re.findall(r"^print\(.*\)  # (.*)", program, re.MULTILINE):
        assert shown in printed.splitlines()


@pytest.mark.parametrize(("name", "blocks"), list(pages()))
def test_the_examples_of_a_page(name, blocks, tmp_path, monkeypatch):
    examples = shutil.copytree(
        ROOT / "examples", tmp_path / "examples", ignore=shutil.ignore_patterns("build")
    )
    monkeypatch.chdir(examples / "project" if name in IN_PROJECT else tmp_path)
    if name in IN_PROJECT:
        run("bash", "-c", "git init . && git add . && git -c user.name=x -c user.email=x@x commit -m first")
    for kind, text in blocks:
        if kind == "sh":
            run("bash", "-e", "-c", NOT_RUN.sub("", INSTALLING.sub("", text)))
        elif kind == "console":
            check_console(text)
        elif kind == "gbnf":
            grammarc.parse(text)
        elif text.startswith("[tool.grammarc]"):
            Path("pyproject.toml").write_text(text, encoding="utf-8")
            run("grammarc", "build")
    check_python("\n".join(text for kind, text in blocks if kind == "python"))
