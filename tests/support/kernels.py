"""Programs that use kernels, for processes in which something else is amiss."""

import os
import subprocess
import sys

# Small, so that compiling it again and again is quick, but it calls inner functions.
ONE_KERNEL = """
import numpy as np
from grammarc_runtime.search.ranker import rank
assert rank(np.array([1, 9, 2], np.float32), np.array([5], np.int32), 3).tokens.tolist() == [2, 0]
"""

MASKS = """
import numpy as np
import grammarc
vocabulary = grammarc.Vocabulary([b"(", b")", b"()", b""], end_tokens=[3])
matcher = grammarc.compile('root ::= "(" root? ")"', vocabulary).matcher(max_tokens=3)
bitmask, masks = np.zeros((1, 1), np.int32), []
for token in (0, 2, 1, 3):
    matcher.fill_bitmask(bitmask, 0)
    masks.append(int(bitmask[0, 0]))
    assert matcher.advance(token)
assert masks == [0b0101, 0b0110, 0b0010, 0b1000], masks
"""


def run_python(program, **environment):
    """What the program wrote to standard error. It must succeed."""
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr
