"""What a search costs besides the model, and what fast-forward saves against llama.cpp's grammar sampler.

    python tests/benchmarks/search_overhead.py [--model SOURCE] [--prompts N]

One thread, CPU time, prompts excluded. Exits with 1 if the work outside llama_decode reaches 5%.
"""

import argparse
import json
import sys
import time
from dataclasses import dataclass
from functools import partial

import llama_cpp

import grammarc
from grammarc_runtime.search.backend import Ask, Request, Session
from grammarc_runtime.sources.models import resolve_model

OVERHEAD_TARGET = 0.05
MAX_TOKENS = 96
SCHEMA = {
    "type": "object",
    "properties": {
        "customer_name": {"type": "string", "maxLength": 20},
        "ticket_category": {"enum": ["billing", "technical", "shipping"]},
        "needs_follow_up": {"type": "boolean"},
        "priority_level": {"enum": ["low", "medium", "high"]},
    },
    "required": ["customer_name", "ticket_category", "needs_follow_up", "priority_level"],
    "additionalProperties": False,
}
TICKETS = [
    "Mara says that she was charged twice this month.",
    "Tomas reports that the app crashes whenever he logs in.",
    "Ines has waited three weeks for her parcel.",
    "Kofi asks for a copy of last year's invoice.",
    "Yuki cannot reset her password.",
]


@dataclass
class Cost:
    seconds: float = 0.0
    decode_seconds: float = 0.0
    decodes: int = 0
    decoded_tokens: int = 0


def measure(cost, action):
    """Add what `action` costs to `cost`. grammarc and llama-cpp-python reach llama_decode by two names."""
    decode = llama_cpp.llama_decode

    def timed(context, batch):
        started = time.process_time()
        status = decode(context, batch)
        cost.decode_seconds += time.process_time() - started
        cost.decodes += 1
        cost.decoded_tokens += batch.n_tokens
        return status

    llama_cpp.llama_decode = llama_cpp.llama_cpp.llama_decode = timed
    try:
        started = time.process_time()
        action()
        cost.seconds += time.process_time() - started
    finally:
        llama_cpp.llama_decode = llama_cpp.llama_cpp.llama_decode = decode


def prompts_for(model, count):
    request = f"Describe this ticket as JSON with the keys {', '.join(SCHEMA['properties'])}.\n"
    return [list(model.prompt_tokens([{"role": "user", "content": request + t}])) for t in TICKETS[:count]]


def load_prompt(model, prompt):
    """Decode `prompt` in a context that is large enough, so that the next search finds it there."""
    session = Session(tuple(prompt), width=8, max_tokens=MAX_TOKENS)
    model.backend.decode([Ask(session, [Request(())])])
    model.backend.release(session)


def overhead(model, grammar, prompts):
    cost = Cost()
    for prompt in prompts:
        load_prompt(model, prompt)
        measure(cost, partial(grammarc.generate, model, grammar, prompt, beams=4, max_tokens=MAX_TOKENS))
    return cost


def fast_forward(llm, model, prompts):
    costs = {}
    grammars = {
        whitespace: grammarc.compile(SCHEMA, model.vocabulary, whitespace=whitespace)
        for whitespace in ("flexible", "compact")
    }
    theirs = llama_cpp.LlamaGrammar.from_json_schema(json.dumps(SCHEMA), verbose=False)
    for prompt in prompts:
        llm.reset()
        llm.eval(prompt)
        complete = partial(
            llm.create_completion, prompt, grammar=theirs, temperature=0, max_tokens=MAX_TOKENS
        )
        measure(costs.setdefault("llama.cpp's grammar sampler", Cost()), complete)
        load_prompt(model, prompt)
        for whitespace, grammar in grammars.items():
            for setting in (False, None, True):
                search = partial(
                    grammarc.generate, model, grammar, prompt, max_tokens=MAX_TOKENS, fast_forward=setting
                )
                measure(costs.setdefault(f"{whitespace}, fast_forward={setting}", Cost()), search)
    return costs


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--prompts", type=int, default=len(TICKETS), choices=range(1, len(TICKETS) + 1))
    arguments = parser.parse_args()
    llm = llama_cpp.Llama(str(resolve_model(arguments.model)), n_threads=1, n_threads_batch=1, verbose=False)
    model = grammarc.Model(llm)
    prompts = prompts_for(model, arguments.prompts)
    # Loads the kernels and sorts the vocabulary, with a grammar that is not measured.
    grammarc.generate(
        model, grammarc.compile('root ::= "warm up" [a-z]', model.vocabulary), "a", max_tokens=4
    )

    cost = overhead(model, grammarc.compile(SCHEMA, model.vocabulary), prompts)
    share = 1 - cost.decode_seconds / cost.seconds
    print(f"{model.path.name}, {len(prompts)} prompts, one thread, prompts excluded\n")
    print(
        f"Width-4 beam search: {cost.decodes} steps of {1000 * cost.seconds / cost.decodes:.1f} ms, "
        f"{share:.1%} of it outside llama_decode (target: under {OVERHEAD_TARGET:.0%})\n"
    )

    costs = fast_forward(llm, model, prompts)
    peer = next(iter(costs.values()))
    print(f"{'Greedy, for each record':34}{'decodes':>8}{'tokens':>8}{'ms':>8}{'time / llama.cpp':>18}")
    for name, cost in costs.items():
        decodes, tokens, seconds = (
            x / len(prompts) for x in (cost.decodes, cost.decoded_tokens, cost.seconds)
        )
        print(f"{name:34}{decodes:8.1f}{tokens:8.1f}{1000 * seconds:8.0f}{cost.seconds / peer.seconds:18.2f}")
    return int(share >= OVERHEAD_TARGET)


if __name__ == "__main__":
    sys.exit(main())
