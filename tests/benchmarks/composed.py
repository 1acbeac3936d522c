"""Time grammars that are made for one request: compiling, and then the masks of a 40-token answer.

python tests/benchmarks/composed.py --vocab llama3.gguf [--sql sql.lark] [--rounds 15]

Every round has new names or a new document. A time is the median of the rounds, in processor time, and has
all the work from the list of names or the document on, with `precompute=False`. The first round is shown
apart, as only it reads the SQL grammar itself. `--sql` adds a grammar whose terminal NAME gets the names.
"""

import argparse
import gc
import json
import pydoc_data.topics
import random
import re
import statistics
import time
from functools import partial
from pathlib import Path

import engines

import grammarc

ANSWER_TOKENS, COLUMNS, DOCUMENT_CHARACTERS = 40, 300, 10_000
SQL = r"""
start: "SELECT" item ("," item)* "FROM" NAME ("WHERE" condition)? group_by? order_by? ("LIMIT" INT)?
item: "*" | value | ("COUNT" | "SUM" | "AVG" | "MIN" | "MAX") "(" value ")"
condition: test (("AND" | "OR") test)*
test: value ("=" | "<>" | "<" | "<=" | ">" | ">=") value | "NOT" test | "(" condition ")"
value: NAME | INT | TEXT
group_by: "GROUP BY" NAME ("," NAME)*
order_by: "ORDER BY" NAME ("ASC" | "DESC")?
TEXT: /'[^']*'/
INT: /[0-9]+/
%import common.CNAME -> NAME
%ignore " "
"""
PROSE = re.sub(r"\s+", " ", " ".join(pydoc_data.topics.topics.values()))
WORDS = sorted(set(re.findall(r"\b[a-z]{3,9}\b", PROSE)))


def sql_request(text, rng):
    """How each engine makes its grammar, and an answer."""
    names = ["_".join(rng.sample(WORDS, rng.randint(1, 3))) for _ in range(COLUMNS)]
    tests = " AND ".join(f"{name} > {rng.randrange(1000)}" for name in rng.sample(names, 12))
    answer = "SELECT {}, {}, {} FROM {} WHERE ".format(*rng.sample(names, 4)) + tests
    without_names = re.sub(r"(?m)^(NAME:|%import .* NAME$).*", "", text)

    def ours():
        return grammarc.parse(text, syntax="lark", rules={"NAME": grammarc.one_of(*names)})

    return ours, lambda: f"{without_names}\nNAME: {' | '.join(map(json.dumps, names))}", answer


def quotation_request(rng):
    start = rng.randrange(len(PROSE) - DOCUMENT_CHARACTERS)
    document = PROSE[start : start + DOCUMENT_CHARACTERS]
    answer = document[document.index(" ", rng.randrange(DOCUMENT_CHARACTERS - 1000)) :][:600]

    def theirs():
        return f"start: QUOTE\nQUOTE: %regex {json.dumps({'substring_chars': document})}"

    return partial(grammarc.substring, document), theirs, answer


def timed(engine, make, tokens):
    """The milliseconds that compiling takes, and those of the masks."""
    gc.collect()
    began = time.process_time()
    source = make()
    compiled = engine.compile_once(source)
    ready = time.process_time()
    walk = engine.walk(compiled, tokens)
    ended = time.process_time()
    if len(walk.step_ns) != ANSWER_TOKENS:
        raise SystemExit(f"{type(engine).__name__} took only {len(walk.step_ns)} tokens of the answer")
    return (ready - began) * 1e3, (ended - ready) * 1e3


class Grammarc(engines.Grammarc):
    def compile_once(self, grammar):
        return grammarc.compile(grammar, self.tokenizer.vocabulary, precompute=False)


class LLGuidance(engines.LLGuidance):
    """With no spare copy of the matcher, which a single request does not need."""

    def compile_once(self, text):
        matcher = self.library.LLMatcher(self.index, self.library.grammar_from("lark", text), log_level=0)
        if matcher.is_error():
            raise SystemExit(matcher.get_error())
        return argparse.Namespace(in_use=matcher)


def measure(request, pair, rounds):
    rng, ours, theirs = random.Random(0), [], []
    for _ in range(rounds + 1):
        *makers, answer = request(rng)
        tokens = pair[0].tokenizer.tokenize(answer)[:ANSWER_TOKENS]
        for engine, make, times in zip(pair, makers, (ours, theirs), strict=True):
            times.append(timed(engine, make, tokens))
    compiling, masks = map(statistics.median, zip(*ours[1:], strict=True))
    total, their_total = (statistics.median(map(sum, times[1:])) for times in (ours, theirs))
    return [sum(ours[0]), compiling, masks, total, their_total, total / their_total]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--vocab", type=Path, required=True, help="a GGUF file; it needs no weights")
    parser.add_argument("--sql", type=Path, help="a Lark grammar of SQL")
    parser.add_argument("--rounds", type=int, default=15)
    arguments = parser.parse_args()
    tokenizer = engines.Tokenizer(arguments.vocab)
    pair = Grammarc(tokenizer), LLGuidance(tokenizer)
    for engine in pair:
        engine.warm_up()
    requests = {f"SQL, {COLUMNS} names": partial(sql_request, SQL)}
    if arguments.sql:
        requests[f"{arguments.sql.name}, {COLUMNS} names"] = partial(sql_request, arguments.sql.read_text())
    requests[f"substring, {DOCUMENT_CHARACTERS:,} characters"] = quotation_request
    print(engines.describe_setting(arguments.vocab, ["grammarc", "llguidance"]))
    engines.print_table(
        f"Compiling and {ANSWER_TOKENS} masks, ms",
        ["grammar", "first round", "compiling", "masks", "grammarc", "llguidance", "ratio"],
        [[name, *measure(request, pair, arguments.rounds)] for name, request in requests.items()],
    )


if __name__ == "__main__":
    main()
