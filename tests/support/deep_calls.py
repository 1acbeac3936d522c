"""Functions that overflow the stack, in a module that a child process can import."""

import threading
from pathlib import Path

from grammarc.grammar.nesting import deeply_recursive


def far_down(levels, function, *arguments):
    return far_down(levels - 1, function, *arguments) if levels else function(*arguments)


@deeply_recursive
def levels_through_c(levels):
    return 1 + sum(map(levels_through_c, [levels - 1])) if levels else 0


def hold_open(path):
    with Path(path).open("w"):
        threading.Event().wait()
