"""Kernels are compiled once, and a cache that is damaged or cannot be written costs only time."""

import os
import subprocess
import sys

# The smallest kernel, so that compiling it again and again is quick.
PROGRAM = """
import numpy as np
from grammarc_runtime.kernels.masking import mask_logits
logits = np.zeros(3, np.float32)
mask_logits(np.array([5], np.int32), logits)
assert logits.tolist() == [0, -np.inf, 0]
"""


def messages(cache):
    environment = os.environ | {"GRAMMARC_CACHE": str(cache)}
    command = [sys.executable, "-c", PROGRAM]
    return subprocess.run(command, env=environment, check=True, capture_output=True, text=True).stderr


def test_only_the_first_run_compiles_and_says_so(tmp_path):
    assert "compiling kernels, once" in messages(tmp_path)
    assert messages(tmp_path) == ""
    for file in tmp_path.rglob("*.nb?"):
        file.write_bytes(b"")
    assert "compiling kernels" in messages(tmp_path)
    assert messages(tmp_path) == ""


def test_a_cache_that_cannot_be_written(tmp_path):
    (tmp_path / "file").write_text("")
    assert "set GRAMMARC_CACHE" in messages(tmp_path / "file")
