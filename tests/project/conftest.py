import sys

import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """A working folder of its own. Loading an oracle adds it to the import path."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.delenv("GRAMMARC_TRACEBACK", raising=False)
    return tmp_path
