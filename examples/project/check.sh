#!/bin/sh
# Everything that CI does. It needs grammarc with its fuzz extra, and neither a model nor llama.cpp.
set -eu
cd "$(dirname "$0")"

grammarc lint
grammarc test --junit build/junit.xml "$@"
grammarc build
grammarc build --check
python take_order.py
