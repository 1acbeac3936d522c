"""The `llguidance` package as a judge of whole texts, and random grammars in its dialect."""

import llguidance


class _Bytes:
    """A tokenizer with a token for each byte, and an end token."""

    tokens = (*(bytes([byte]) for byte in range(256)), b"\xff<end>")
    eos_token_id, bos_token_id, special_token_ids = 256, None, (256,)

    def __call__(self, text):
        return list(text.encode() if isinstance(text, str) else text)


_TOKENIZER = llguidance.LLTokenizer(llguidance.TokenizerWrapper(_Bytes()))


def judge(grammar):
    """A test of whether llguidance accepts a text. The grammar must be one that it reads."""
    start = llguidance.LLMatcher(_TOKENIZER, grammar, log_level=0)
    assert not start.is_error(), start.get_error()

    def accepts(text):
        matcher = start.deep_copy()
        return matcher.consume_tokens(list(text.encode())) and matcher.is_accepting()

    return accepts


def random_terminal(rng, depth, leaves):
    kind = rng.random()
    if depth == 0 or kind < 0.15:
        return rng.choice(leaves)
    first, second = (random_terminal(rng, depth - 1, leaves) for _ in range(2))
    if kind < 0.7:
        return f"({first} {rng.choice(['', '', '|', '|', '&'])} {second})"
    return f"(/(?s:.*)/ & ~{first})" if kind < 0.8 else f"({first}{random_count(rng)})"


def random_count(rng):
    return rng.choice(["?", "*", "+", "{2}", "{,2}", "{2,}", "{1,3}", "~2"])


def random_rules(rng, terminals):
    """`start` and two more, which may recurse in any way. Each can end."""

    def part(depth):
        kind = rng.random()
        if depth == 0 or kind < 0.2:
            return rng.choice(terminals if rng.random() < 0.75 else ["start", "one", "two"])
        if kind < 0.55:
            return f"{part(depth - 1)} {part(depth - 1)}"
        if kind < 0.7:
            return f"({part(depth - 1)} | {part(depth - 1)})"
        return f"[{part(depth - 1)}]" if kind < 0.78 else f"({part(depth - 1)}){random_count(rng)}"

    return "".join(f"{name}: {part(2)} | {rng.choice(terminals)}\n" for name in ("start", "one", "two"))
