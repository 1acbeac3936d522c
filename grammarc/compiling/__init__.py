"""From a `Grammar` and a vocabulary to masks: the automaton, the mask table, and the cache of both."""
