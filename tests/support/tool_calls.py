"""Tools, and replies written straight from the formats' descriptions, with nothing of grammarc's."""

import json

import numpy as np

import grammarc
from support.tiny_models import HARMONY_MARKERS, PARAMETER_TAG
from support.tool_families import FAMILIES as NAMED_FAMILIES, NEW_FAMILIES

FAMILIES = NAMED_FAMILIES | NEW_FAMILIES
CLOSING_TAG = "</rfl:parameter>"
HARMONY = [*HARMONY_MARKERS, "<|endoftext|>", "<|im_end|>", "<|fim_pad|>", "<|repo_name|>", "<|file_sep|>"]
MARKERS = {
    "harmony-xml": [*HARMONY, PARAMETER_TAG, CLOSING_TAG],
    "harmony": HARMONY,
    **{name: family.markers for name, family in FAMILIES.items()},
}
FORMATS = list(MARKERS)
FIRST_FORMATS = ["harmony-xml", "harmony", "hermes"]
NEXT_MESSAGE = "<|end|><|start|>assistant"
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def tool(name, properties=None, required=(), **keywords):
    parameters = {"type": "object", "properties": properties or {}, "required": list(required), **keywords}
    return {"type": "function", "function": {"name": name, "parameters": parameters}}


FORECAST = tool("forecast", {"city": STRING, "days": INTEGER}, ["city"])
CLOCK = tool("clock")


def tool_calls(tools, format, **options):
    """A format that has no name is read off its template."""
    if format in NEW_FAMILIES:
        return grammarc.ToolCalls(tools, chat_template=FAMILIES[format].template, **options)
    return grammarc.ToolCalls(tools, format=format, **options)


def is_parallel(format):
    return format not in FAMILIES or FAMILIES[format].is_parallel


def reasons(format):
    return format not in FAMILIES or FAMILIES[format].thinking is not None


def dumps(value):
    return json.dumps(value, ensure_ascii=False)


def element(name, value):
    return f'{PARAMETER_TAG}{name}">\n{value if isinstance(value, str) else dumps(value)}\n{CLOSING_TAG}'


def xml_call(name, body):
    return f" to={name}<|channel|>analysis <|constrain|>xml<|message|>{body}"


def call_text(format, name, arguments):
    if format == "harmony":
        return f" to=functions.{name}<|channel|>commentary json<|message|>{dumps(arguments)}"
    return xml_call(name, "\n".join(element(*argument) for argument in arguments.items()))


def reply(format, *calls, reasoning=None, answer=None):
    """Each call is (name, arguments)."""
    if format in FAMILIES:
        return FAMILIES[format].reply(calls, reasoning, answer)
    texts = [call_text(format, *call) for call in calls]
    thought = "" if reasoning is None else f"<|channel|>analysis<|message|>{reasoning}{NEXT_MESSAGE}"
    if calls:
        return thought + NEXT_MESSAGE.join(texts) + "<|call|>"
    return f"{thought}<|channel|>final<|message|>{answer}<|return|>"


def calls_in(message):
    assert not any("open" in call for call in message["tool_calls"])
    functions = [call["function"] for call in message["tool_calls"]]
    return [(function["name"], json.loads(function["arguments"])) for function in functions]


def streamed(tools, chunks):
    """The message that an OpenAI client would add the deltas up to."""
    stream = tools.stream()
    deltas = [delta for chunk in chunks for delta in stream.feed(chunk)] + stream.close()
    message = {"role": "assistant", "content": None, "reasoning_content": None, "tool_calls": []}
    for delta in deltas:
        for field in ("content", "reasoning_content"):
            if field in delta:
                message[field] = (message[field] or "") + delta[field]
        for part in delta.get("tool_calls", ()):
            if part["index"] == len(message["tool_calls"]):
                message["tool_calls"].append({"function": {"name": "", "arguments": ""}})
            call = message["tool_calls"][part["index"]]
            call.update({key: part[key] for key in ("id", "type", "open") if key in part})
            for key, text in part.get("function", {}).items():
                call["function"][key] += text
    return message


def marker_vocabulary(format, kind):
    """Bytes and a few pieces. Markers are "control" tokens, "text" tokens, "ends", or "plain" bytes."""
    pieces = [
        "<|",
        "|>",
        "<|e",
        "nd|>",
        "</",
        "tool_call",
        ">\n",
        "\n<",
        '">\n',
        '":',
        '"}',
        "assistant",
        " to=",
    ]
    pieces += ["null", "true", "12", "é", "{}", "[]", "analysis", "final"]
    markers = [] if kind == "plain" else MARKERS[format]
    tokens = [
        *(bytes([byte]) for byte in range(256)),
        *(text.encode() for text in (*pieces, *markers)),
        b"<eos>",
    ]
    ids = {marker: tokens.index(marker.encode()) for marker in markers if kind != "text"}
    ends = ["<|call|>", "<|return|>", "<|im_end|>", "</s>", "[e~[", *["<|end|>"] * (kind == "ends")]
    end_tokens = [len(tokens) - 1, *(ids[end] for end in ends if end in ids)]
    return grammarc.Vocabulary(tokens, end_tokens=end_tokens, special_tokens=ids)


def longest_first(vocabulary, text):
    """Tokens for the text, with a control token wherever one is spelled."""
    ids = {vocabulary.token_bytes(token): token for token in range(len(vocabulary))}
    ids |= {spelling.encode(): token for spelling, token in vocabulary.special_tokens.items()}
    data, tokens = text.encode(), []
    while data:
        piece = next(data[:length] for length in range(40, 0, -1) if data[:length] in ids)
        tokens.append(ids[piece])
        data = data[len(piece) :]
    return tokens


def allows(compiled, tokens):
    """Whether each token is in its mask, and the text may end after the last."""
    matcher = compiled.matcher()
    for token in tokens:
        logits = np.zeros(len(compiled.vocabulary), np.float32)
        matcher.apply(logits)
        is_allowed = logits[token] == 0
        assert matcher.advance(token) == is_allowed
        if not is_allowed:
            return False
    return matcher.is_complete


def follow_masks(compiled, rng, spare_tokens=60):
    """A reply drawn at random from the masks, leaning towards the tokens that could forge markup."""
    vocabulary = compiled.vocabulary
    pieces = [vocabulary.token_bytes(token) for token in range(len(vocabulary))]
    weights = np.array([40 if len(piece) != 1 or piece in b'{}[]",.-ab019\\\n <' else 1 for piece in pieces])
    try:
        compiled.matcher(max_tokens=0)
    except grammarc.BudgetError as error:
        spare_tokens += error.needed
    matcher, text_tokens = compiled.matcher(max_tokens=spare_tokens), []
    while not matcher.is_finished:
        logits = np.zeros(len(pieces), np.float32)
        matcher.apply(logits)
        allowed = np.flatnonzero(logits == 0)
        token = int(rng.choices(allowed, weights[allowed].tolist())[0])
        if token not in vocabulary.end_tokens or matcher.names_end_token(token):
            text_tokens.append(token)
        assert matcher.advance(token)
    return vocabulary.decode(text_tokens)
