"""Check the GGUF reader against llama.cpp, token by token, and compare the time that each takes.

Usage: python tests/benchmarks/vocabularies.py FILE.gguf...
"""

import argparse
import sys
import time
from pathlib import Path

from grammarc_runtime import Vocabulary

sys.path.insert(0, str(Path(__file__).parents[1]))
from support.llama_vocabulary import all_bytes, bytes_and_end_tokens, open_llama


def agrees(path):
    start = time.process_time()
    vocabulary = Vocabulary.load(path)
    ours = time.process_time() - start
    with open_llama(path, vocab_only=True) as llm:
        theirs = time.process_time() - start - ours
        pieces, ends = bytes_and_end_tokens(llm)
        same_when_live = Vocabulary.load(llm) == vocabulary
    differing = sum(a != b for a, b in zip(all_bytes(vocabulary), pieces, strict=True))
    print(
        f"{path.name}: {len(vocabulary):,} tokens, {differing} differ; "
        f"end tokens {vocabulary.end_tokens}, llama.cpp's {ends}; same from a live Llama: {same_when_live}; "
        f"{ours:.2f} s of CPU, {ours / theirs:.2f} times llama.cpp's"
    )
    return not differing and ends == vocabulary.end_tokens and same_when_live


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    outcomes = [agrees(path) for path in parser.parse_args().files]
    sys.exit(0 if all(outcomes) else 1)
