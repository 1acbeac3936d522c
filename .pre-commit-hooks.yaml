# The hooks read their grammars, and each one's options, from [tool.grammarc] in pyproject.toml.
- id: grammarc-lint
  name: grammarc lint
  description: Find likely mistakes in the project's grammars.
  entry: grammarc lint
  language: python
  pass_filenames: false
  always_run: true
- id: grammarc-test
  name: grammarc test
  description: Run the examples and oracles of the project's grammars.
  entry: grammarc test --no-vocab --seed 0
  language: python
  additional_dependencies: ["hypothesis>=6.130"]
  pass_filenames: false
  always_run: true
- id: grammarc-build-check
  name: grammarc build --check
  description: Fail if a compiled grammar is stale, missing or damaged.
  entry: grammarc build --check
  language: python
  pass_filenames: false
  always_run: true
