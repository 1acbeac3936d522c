"""A short seeded pass over each fuzzing target, and the inputs that fuzzing once turned up.

Run with NUMBA_BOUNDSCHECK=1 to have the kernels check their indices too.
"""

from dataclasses import replace

import numpy as np
import pytest

import grammarc
from grammarc_fuzz.targets import MODULE_BY_TARGET, load_target
from grammarc_runtime.masks import artifact
from grammarc_runtime.masks.matcher import MOST_FORCED_BYTES


@pytest.mark.parametrize("name", MODULE_BY_TARGET)
def test_seeds_are_taken_and_mutants_are_taken_or_refused(name):
    target = load_target(name)
    assert all(map(target.run, target.seeds()))
    taken = [target.run(mutant) for mutant in target.mutants(100, seed=0)]
    # Mutants that were all refused would test little.
    assert taken.count(True) >= 10


@pytest.mark.parametrize(
    ("name", "data", "is_taken"),
    [
        # Lark's own explanation of this syntax error raises TypeError.
        ("lark", b'start: "a" B? | B\nB: (/b+/|?)*i', False),
        # Listing token 97 leaves "a" only inside longer tokens: a dead end that compiling must warn of.
        ("gbnf", 'root ::= "aéa" | root <[97-99,100]>'.encode(), True),
    ],
)
def test_past_findings(name, data, is_taken):
    assert load_target(name).run(data) == is_taken


def test_forced_bytes_gives_up_on_a_file_whose_ambiguous_text_never_ends():
    vocabulary = grammarc.Vocabulary([b"a", b"b", b""], end_tokens=[2])
    contents = grammarc.compile('root ::= x "b"\nx ::= x x | "a"', vocabulary).contents
    # Once no edge reads "b", only "a" can follow, for ever.
    automaton = contents.automaton
    low, high = (np.where(ends == ord("b"), 0, ends) for ends in (automaton.edge_low, automaton.edge_high))
    damaged = replace(contents, automaton=replace(automaton, edge_low=low, edge_high=high))
    compiled = grammarc.CompiledGrammar(artifact.decode(artifact.encode(damaged), "input"), grammarc.Limits())
    forced = compiled.matcher().forced_bytes()
    assert set(forced) == set(b"a")
    assert 10 < len(forced) < MOST_FORCED_BYTES
