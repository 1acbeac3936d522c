name: Grammars

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  grammars:
    runs-on: ubuntu-latest
    env:
      GRAMMARC_CACHE: ${{ github.workspace }}/.grammarc-cache
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2 # For `diff --against`: a pull request's first parent is its base.
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # Set the repository variable GRAMMARC_SOURCE to git+URL@COMMIT of the grammarc that you use.
      - run: pip install "grammarc[fuzz] @ $SOURCE"
        env:
          SOURCE: ${{ vars.GRAMMARC_SOURCE }}

      # Numba compiles kernels for one processor model, so that is part of the key.
      - id: kernels
        run: echo "key=$({ pip freeze; grep -m1 'model name' /proc/cpuinfo; } | sha256sum | cut -c1-16)" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v4
        with:
          path: .grammarc-cache/kernels
          key: grammarc-kernels-${{ runner.os }}-${{ steps.kernels.outputs.key }}
      # Older outputs are safe to restore: `build` replaces exactly those that are stale.
      - uses: actions/cache@v4
        with:
          path: build/grammars
          key: grammarc-outputs-${{ steps.kernels.outputs.key }}-${{ hashFiles('pyproject.toml', 'grammars/**', 'vocabulary/**') }}
          restore-keys: grammarc-outputs-

      - run: ./check.sh
      - name: Texts that were valid still are
        if: github.event_name == 'pull_request'
        run: grammarc diff --breaking --against HEAD^1

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: grammars
          path: build
