"""From a `Grammar` to the rule automaton over bytes that the kernels run."""

from grammarc.compiling.automaton.alphabet import Alphabet
from grammarc.compiling.automaton.end_tokens import keep_end_tokens_last
from grammarc.compiling.automaton.inlining import inline_and_merge
from grammarc.compiling.automaton.layout import lay_out
from grammarc.compiling.automaton.left_recursion import remove_left_recursion
from grammarc.compiling.automaton.lowering import lower
from grammarc.compiling.automaton.network import Network
from grammarc.compiling.automaton.pruning import remove_empty_matches, remove_unproductive
from grammarc.grammar import Grammar
from grammarc_runtime.base.limits import Limits
from grammarc_runtime.base.progress import progress_bar
from grammarc_runtime.tokens.tables import Automaton

__all__ = ["Alphabet", "build_automaton"]

_STAGES = 5


def build_automaton(grammar: Grammar, alphabet: Alphabet, limits: Limits, progress: bool) -> Automaton | None:
    """None if no sentence can be written in `alphabet`."""
    network = Network(alphabet, limits)
    with progress_bar("Building the automaton", _STAGES, "stages", show=progress) as bar:
        with_tokens = lower(grammar, alphabet, network)
        bar.update()
        remove_empty_matches(network)
        bar.update()
        keep_end_tokens_last(network, alphabet.end_symbols, with_tokens)
        if not remove_unproductive(network):
            return None
        bar.update()
        remove_left_recursion(network)
        inline_and_merge(network)
        bar.update()
        return lay_out(network, alphabet)
