import gc
import re
import weakref
from contextlib import suppress

import pytest
import torch
from transformers import LlamaConfig, LlamaForCausalLM

import grammarc
from grammarc import TransformersLogitsProcessor

PAD, END = 0, 1
VOCABULARY = grammarc.Vocabulary(
    [b"", b"", b"a", b"b", b"c", b"ab", b"(", b")", b"))", b"(a", b"\xc3", b"\xa9", b"x", b"y"],
    end_tokens=[END],
)
# Wider than the vocabulary, and than its bitmask.
LOGITS = 40
NESTED = 'root ::= "(" ([abé] | root){2,} ")"'
TAGGED = 'root ::= "(" [xy]{3} ")"'
PADDED_PROMPTS = [[PAD, PAD, PAD, 2], [6, 3, 4, 12], [PAD, 13, 7, 7]]


def tiny_model(seed):
    torch.set_num_threads(1)
    torch.manual_seed(seed)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    ids = {"pad_token_id": PAD, "eos_token_id": END, "bos_token_id": None}
    return LlamaForCausalLM(LlamaConfig(vocab_size=LOGITS, initializer_range=0.4, **sizes, **ids)).eval()


@pytest.fixture(scope="module")
def model():
    return tiny_model(0)


def processor_for(grammar, **options):
    return TransformersLogitsProcessor(grammarc.compile(grammar, VOCABULARY), **options)


def generate(model, processor, prompts, max_new_tokens=12, **options):
    ids = torch.tensor(prompts)
    torch.manual_seed(1)
    options = {"attention_mask": ids != PAD, "max_new_tokens": max_new_tokens, **options}
    return model.generate(ids, logits_processor=[processor], **options)[:, ids.shape[1] :].tolist()


def text_of(row):
    return VOCABULARY.decode(row[: row.index(END)])


def plain_processor(grammar, prompt_length, max_tokens):
    """Keeps no state: tries every token after a replay of each row."""
    compiled = grammarc.compile(grammar, VOCABULARY)

    def process(input_ids, scores):
        masked = torch.full_like(scores, -torch.inf)
        for row, tokens in enumerate(input_ids[:, prompt_length:].tolist()):
            matcher = compiled.matcher(max_tokens=max_tokens)
            if END not in tokens and all(t < len(VOCABULARY) and matcher.advance(t) for t in tokens):
                allowed = [token for token in range(len(VOCABULARY)) if matcher.fork().advance(token)]
                masked[row, allowed] = scores[row, allowed]
            else:
                masked[row, END] = 0
        return masked

    return process


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"do_sample": True, "temperature": 2.0, "num_return_sequences": 5},
        {"num_beams": 4, "num_return_sequences": 4},
        {"num_beams": 24, "num_return_sequences": 6},
        {"num_beams": 3, "num_return_sequences": 3, "do_sample": True},
    ],
    ids=str,
)
def test_padded_batches_equal_the_plain_processor_and_are_whole_sentences(model, options):
    rows = generate(model, processor_for(NESTED, max_tokens=9), PADDED_PROMPTS, **options)
    assert rows == generate(model, plain_processor(NESTED, 4, 9), PADDED_PROMPTS, **options)
    assert all(row.index(END) <= 9 and grammarc.parse(NESTED).accepts(text_of(row)) for row in rows)


def test_rows_that_finish_early_are_padded_while_the_rest_go_on(model):
    processor = processor_for('root ::= "x" | "y" "c"{6}')
    rows = generate(model, processor, [[2]], do_sample=True, temperature=50.0, num_return_sequences=12)
    assert set(map(tuple, rows)) == {(12, END, *[PAD] * 6), (13, *[4] * 6, END)}


def test_more_beams_than_sentences(model):
    rows = generate(model, processor_for('root ::= "x" | "yc"'), [[2]], num_beams=16, num_return_sequences=2)
    assert sorted(map(text_of, rows)) == ["x", "yc"]


def test_a_dead_beam_may_only_end():
    processor = processor_for(TAGGED)
    processor(torch.tensor([[2]] * 3), torch.zeros(3, LOGITS))
    scores = processor(torch.tensor([[2, 6], [2, 4], [2, LOGITS - 1]]), torch.zeros(3, LOGITS))
    assert [row.isfinite().nonzero().flatten().tolist() for row in scores] == [[12, 13], [END], [END]]


@pytest.mark.parametrize("cut", [1, 3, 5, 12])
def test_reuse_starts_afresh_even_on_the_last_output_fed_back(model, cut):
    processor = processor_for(TAGGED)
    [first] = generate(model, processor, [[2, 3]], max_new_tokens=cut)
    for prompts in ([[2, 3, *first]], [[2, 3]], PADDED_PROMPTS):
        assert all(re.fullmatch(r"\([xy]{3}\)", text_of(row)) for row in generate(model, processor, prompts))


def test_assisted_generation_gives_the_greedy_text(model):
    processor, prompt = processor_for(NESTED, max_tokens=10), [[6, 2, 3, 7, 6, 2]]
    greedy = generate(model, processor, prompt)
    assert generate(model, processor, prompt, assistant_model=tiny_model(5)) == greedy
    assert generate(model, processor, prompt, prompt_lookup_num_tokens=3) == greedy


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
def test_a_loop_of_the_user_s_own(dtype):
    processor, scores = processor_for(TAGGED), torch.arange(LOGITS, dtype=dtype)[None]

    def run(ids):
        for _ in range(6):
            ids = [*ids, processor(torch.tensor([ids]), scores).argmax().item()]
        return ids

    first = run([2])
    assert first[1:] == [6, 13, 13, 13, 7, END] == run([3, 3])[2:] == run([2])[1:]
    processor.reset()
    assert run(first)[7:] == first[1:]
    assert scores.isfinite().all()


def test_options_that_ban_all_that_the_grammar_allows_raise(model):
    with pytest.raises(grammarc.ModelError, match="min_new_tokens"):
        generate(model, processor_for(TAGGED), [[2]], min_new_tokens=9)


def test_a_ban_on_one_beam_s_tokens_kills_only_that_beam(model):
    processor = processor_for('root ::= "xc" | "ya"')
    [row] = generate(model, processor, [[2]], num_beams=2, bad_words_ids=[[4]])
    assert text_of(row) == "ya"


def test_the_processor_keeps_nothing_of_a_finished_generation_alive():
    model, processor = tiny_model(2), processor_for(TAGGED)
    generate(model, processor, [[2]])
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_control_tokens_beyond_the_logits_are_no_obstacle():
    vocabulary = grammarc.Vocabulary([b"a", b"", b""], end_tokens=[1], special_tokens={"<image>": 2})
    processor = TransformersLogitsProcessor(grammarc.compile('root ::= "a"', vocabulary))
    assert processor(torch.tensor([[0]]), torch.zeros(1, 2)).tolist() == [[0, -torch.inf]]


def test_bad_input():
    with pytest.raises(grammarc.ArgumentError, match="compiled grammar"):
        TransformersLogitsProcessor(TAGGED)
    with pytest.raises(grammarc.BudgetError, match="5 tokens are enough"):
        processor_for(TAGGED, max_tokens=4)
    with pytest.raises(grammarc.VocabularyError, match="another tokenizer"):
        processor_for(TAGGED)(torch.tensor([[2]]), torch.zeros(1, 8))
    with pytest.raises(grammarc.ArgumentError, match="rows"):
        processor_for(TAGGED)(torch.tensor([2]), torch.zeros(LOGITS))


def test_the_with_block_raises_if_nothing_was_constrained(model):
    with processor_for(TAGGED) as processor:
        generate(model, processor, PADDED_PROMPTS)
    # Paged generation would take most of the machine's memory, so only the route to it is taken.
    model.generate_batch = lambda inputs, **_: {}
    try:
        with pytest.raises(grammarc.ArgumentError, match="paged"), processor, suppress(KeyError, IndexError):
            generate(model, processor, PADDED_PROMPTS[1:2], cache_implementation="paged")
    finally:
        del model.generate_batch


def test_it_says_which_rows_were_forced():
    processor, ids = processor_for('root ::= "x"* "y"', max_tokens=3), torch.tensor([[2], [3]])
    while ids[0, -1] != END:
        scores = torch.zeros(2, LOGITS)
        # The first row never wants to stop, and the second wants to at the last moment.
        scores[0, 12] = scores[1, 12 if ids.shape[1] < 3 else 13] = 1
        ids = torch.cat([ids, processor(ids, scores).argmax(dim=1, keepdim=True)], dim=1)
    assert ids[:, 1:].tolist() == [[12, 12, 13, END]] * 2
    assert processor.forced and [processor.was_forced(row) for row in ids] == [True, False]
    processor.reset()
    assert not processor.forced
