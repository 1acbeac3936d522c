"""A project's grammars, as `[tool.grammarc]` in pyproject.toml lists them, and the build of their outputs."""
