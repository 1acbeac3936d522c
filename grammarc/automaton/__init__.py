"""From a `Grammar` to the rule automaton over bytes that the kernels run."""

from grammarc.automaton.alphabet import Alphabet
from grammarc.automaton.end_tokens import keep_end_tokens_last
from grammarc.automaton.inlining import inline_and_merge
from grammarc.automaton.layout import Layout, lay_out
from grammarc.automaton.left_recursion import remove_left_recursion
from grammarc.automaton.lowering import lower
from grammarc.automaton.network import Network
from grammarc.automaton.pruning import remove_empty_matches, remove_unproductive
from grammarc.grammar import Grammar
from grammarc_runtime.limits import Limits

__all__ = ["Alphabet", "Layout", "build_automaton"]


def build_automaton(grammar: Grammar, alphabet: Alphabet, limits: Limits) -> Layout | None:
    """None if no sentence can be written in `alphabet`."""
    network = Network(limits)
    lower(grammar, alphabet, network)
    remove_empty_matches(network)
    keep_end_tokens_last(network, alphabet.end_symbols)
    if not remove_unproductive(network):
        return None
    remove_left_recursion(network)
    inline_and_merge(network)
    return lay_out(network, alphabet)
