"""SmolLM2, downloaded and converted on first use."""

import json

import jsonschema
import pytest

import grammarc

RECORD = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "age": {"type": "integer"},
        "city": {"type": "string"},
        "summary": {"type": "string"},
    },
    "required": ["name", "age", "city", "summary"],
    "additionalProperties": False,
}
SUBJECTS = ["baker", "pilot", "nurse", "poet", "farmer", "judge", "sailor", "tailor", "miner", "teacher"]

pytestmark = pytest.mark.download


@pytest.fixture(scope="module")
def smol():
    with grammarc.Model.load("HuggingFaceTB/SmolLM2-135M-Instruct", n_threads=1) as model:
        yield model


def user(content):
    return [{"role": "user", "content": content}]


def test_a_four_field_record_is_whole_for_ten_prompts_at_32_tokens(smol):
    compiled = grammarc.compile(RECORD, smol.vocabulary)
    for subject in SUBJECTS:
        prompt = user(f"Write a JSON record with a name, age, city and long summary for a {subject}.")
        [result] = grammarc.generate(smol, compiled, prompt, max_tokens=32, reuse_prefix=True)
        assert result.complete and len(result.tokens) <= 32
        jsonschema.validate(json.loads(result.text), RECORD)


def test_searches_and_choose_agree_on_an_easy_question(smol):
    cities = ["London", "Paris", "Madrid"]
    grammar = 'root ::= "The capital of France is " ("London" | "Paris" | "Madrid") "."'
    prompt = user("What is the capital of France?")
    answer = "The capital of France is Paris."

    assert grammarc.generate(smol, grammar, prompt, beams=3)[0].text == answer
    [best] = grammarc.generate(smol, grammar, prompt, search="best-first")
    assert (best.text, best.proved) == (answer, True)
    [forced] = grammarc.generate(smol, grammar, prompt, fast_forward=True)
    assert forced.tokens == best.tokens == smol._llm.tokenize(answer.encode())
    shares = grammarc.choose(smol, [f"The capital of France is {city}." for city in cities], prompt)
    assert shares[answer] > 0.9
