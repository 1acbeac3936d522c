"""From a saved file to masks: the file and its checks, the engine, matchers and budgets."""
