"""From a regex in Python's syntax to its language, with the meaning that `re` gives it."""
