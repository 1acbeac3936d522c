"""Runs the examples of the README and the manual.

Those of one page share a folder, and run in order, but for its Python blocks, which run last as one program.
A Python block that begins with `# name.py` is saved as that file instead. A `grammarc serve` keeps running
until the page is done, on a free port.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import click
import pytest

import grammarc
from grammarc.cli import main

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
# These pages say that their examples run in examples/project.
IN_PROJECT = {"building.md", "testing.md"}
INSTALLING = re.compile(r"python3 -m venv \.venv && \.venv/bin/pip install [^&]* && \.venv/bin/")
MODULE = re.compile(r"# (\w+\.py)\n")
SERVER_URL = "http://127.0.0.1:8000/v1"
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


@contextmanager
def serving(command):
    """Yields the server's URL."""
    arguments = [sys.executable, "-m", *shlex.split(command), "--port", "0"]
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = ""
            while not (ready := re.search(r"serving .* at (http\S+)", said)):
                line = server.stderr.readline()
                assert line, said
                said += line
            yield ready[1]
        finally:
            server.terminate()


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
    program, url = "", SERVER_URL
    with ExitStack() as servers:
        for kind, text in blocks:
            if "--against" in text and not Path(".git").exists():
                run(
                    "bash",
                    "-c",
                    "git init . && git add . && git -c user.name=x -c user.email=x@x commit -m x",
                )
            if kind == "sh" and text.startswith("grammarc serve"):
                url = servers.enter_context(serving(text))
            elif kind == "sh":
                run("bash", "-e", "-c", NOT_RUN.sub("", INSTALLING.sub("", text)))
            elif kind == "console":
                check_console(text)
            elif kind == "python" and (module := MODULE.match(text)):
                Path(module[1]).write_text(text, encoding="utf-8")
            elif kind == "python":
                program += text + "\n"
            elif kind == "gbnf":
                grammarc.parse(text)
            elif text.startswith("[tool.grammarc]"):
                Path("pyproject.toml").write_text(text, encoding="utf-8")
                run("grammarc", "build")
        check_python(program.replace(SERVER_URL, url))


def test_the_index_lists_every_page():
    listed = re.findall(r"\]\(([\w-]+\.md)\)", (ROOT / "docs" / "index.md").read_text(encoding="utf-8"))
    assert {page.name for page in (ROOT / "docs").glob("*.md")} - set(listed) == {"index.md"}


def test_the_table_of_commands_has_every_one():
    listed = re.findall(r"^\| `([a-z-]+)", (ROOT / "docs" / "commands.md").read_text(encoding="utf-8"), re.M)
    assert set(main.list_commands(click.Context(main))) <= set(listed)
