"""The llama.cpp backend gives the logits of a from-scratch evaluation, whatever it is asked."""

import random

import numpy as np
import pytest

import grammarc
from grammarc_runtime.llama import backend as llama_backend
from grammarc_runtime.search.backend import Ask, Request, Session
from support.search_models import answers, logits_from_scratch, open_llama, write_tiny_lora, write_tiny_mamba
from support.tiny_models import write_tiny_model

PROMPT = tuple(range(1, 30))


@pytest.fixture(scope="module", params=["llama", "beam", "mamba", "lfm2"])
def any_path(request, tmp_path_factory):
    path = tmp_path_factory.mktemp("backend") / "model.gguf"
    return (
        write_tiny_mamba(path)
        if request.param == "mamba"
        else write_tiny_model(path, architecture=request.param)
    )


def check(llm, backend, session, requests, given=None):
    for (tokens, rows), answer in zip(requests, given or answers(backend, session, requests), strict=True):
        ends = range(len(tokens) + 1 - rows, len(tokens) + 1)
        expected = [logits_from_scratch(llm, session.prompt + tokens[:end]) for end in ends]
        np.testing.assert_allclose(answer, expected, atol=2e-4)


@pytest.mark.parametrize("width", [1, 3, 7])
def test_any_requests_give_from_scratch_logits(any_path, width):
    llm = open_llama(any_path, n_batch=16)
    backend = grammarc.Model(llm).backend
    session = Session(PROMPT, width=width, max_tokens=200)
    chance = random.Random(width)
    asked = [()]
    for _ in range(25):
        parents = [chance.choice(asked[-8:]) for _ in range(chance.randint(1, 5))]
        level = [parent + tuple(chance.choices([5, 6], k=chance.choice([0, 1, 1, 3]))) for parent in parents]
        check(llm, backend, session, [Request(t, chance.randint(1, min(3, len(t) + 1))) for t in level])
        asked += level


@pytest.mark.parametrize("seed", range(3))
def test_sessions_that_come_pause_and_go_share_batches_and_do_not_mix(any_path, seed):
    llm = open_llama(any_path, n_batch=16)
    backend, chance, asked = grammarc.Model(llm).backend, random.Random(seed), {}
    for _ in range(25):
        prompt = PROMPT[: chance.choice([1, 9, 29])] + tuple(chance.choices([40, 41], k=chance.randint(0, 2)))
        asked[
            Session(prompt, width=chance.randint(1, 3), max_tokens=60, reuse_prefix=chance.random() < 0.7)
        ] = [()]
        asks = []
        for session in chance.sample(list(asked), min(len(asked), chance.randint(1, 4))):
            parents = chance.choices(asked[session][-3:], k=session.width)
            asked[session] += (
                level := [(*each, *chance.choices([5, 6], k=chance.randint(0, 2))) for each in parents]
            )
            asks.append(Ask(session, [Request(tokens, min(2, len(tokens) + 1)) for tokens in level]))
        for (session, requests), given in zip(asks, backend.decode(asks), strict=True):
            check(llm, backend, session, requests, given)
            if chance.random() < 0.3:
                backend.release(session)
                del asked[session]


def test_the_prompt_is_decoded_once_and_each_level_in_one_batch(model, decodes):
    backend = model.backend
    session = Session(PROMPT, width=3, max_tokens=9)
    levels = [[()], [(5,), (6,), (7,)], [(5, 5), (5, 6), (7, 5)], [(7, 5, 5), (7, 5, 6), (7, 5, 7)]]
    for level in levels:
        answers(backend, session, [Request(tokens) for tokens in level])
    assert decodes == [len(PROMPT), 3, 3, 3]


def test_more_requests_than_llama_cpp_has_sequences(llm, model):
    backend = model.backend
    session = Session((1,), width=1000, max_tokens=2)
    for level in ([(t,) for t in range(270)], [(t, 9) for t in range(270)]):
        check(llm, backend, session, [Request(tokens) for tokens in level])


def test_a_full_cache_grows(llm, model, monkeypatch):
    monkeypatch.setattr(llama_backend, "_FIRST_SPARE_CELLS", 1)
    backend = model.backend
    session = Session((1,), width=8, max_tokens=200)
    for length in (10, 200):
        check(llm, backend, session, [Request((token,) * length) for token in range(8)])
    assert model.backend._context.cells >= 1600


def test_interleaved_sessions_do_not_mix(any_path):
    llm = open_llama(any_path)
    backend = grammarc.Model(llm).backend
    sessions = {prompt: Session(prompt, width=2, max_tokens=9) for prompt in (PROMPT, (1, 7, 7))}
    for length in range(4):
        for session in sessions.values():
            check(llm, backend, session, [Request((8,) * length)])


def test_a_shared_prefix_is_reused(any_path, decodes):
    llm = open_llama(any_path)
    backend = grammarc.Model(llm).backend

    def decoded_for(prompt, reuse_prefix=True):
        decodes.clear()
        session = Session(prompt, width=1, max_tokens=4, reuse_prefix=reuse_prefix)
        check(llm, backend, session, [Request((9,), 2)])
        backend.release(session)
        return sum(decodes) - 1

    decoded_for((*PROMPT, 40, 41))
    decoded_for((*PROMPT, 50, 51))
    assert decoded_for((*PROMPT, 60, 61)) == 2
    assert decoded_for((*PROMPT, 60, 61, 62)) == 1
    decoded_for((*PROMPT[:9], 70))
    decoded_for(PROMPT)
    assert decoded_for(PROMPT, reuse_prefix=False) == len(PROMPT)
    assert decoded_for(PROMPT, reuse_prefix=False) == 0


def test_lora_is_carried_over(tiny_path, llm, tmp_path):
    adapted = open_llama(tiny_path, lora_path=str(write_tiny_lora(tmp_path / "lora.gguf")), lora_scale=0.5)
    assert np.abs(logits_from_scratch(adapted, PROMPT) - logits_from_scratch(llm, PROMPT)).max() > 0.5
    backend = grammarc.Model(adapted).backend
    session = Session(PROMPT, width=2, max_tokens=4)
    check(adapted, backend, session, [Request((4,), 2), Request((5,))])


def test_an_interrupt_leaves_the_model_usable(llm, model, monkeypatch):
    import llama_cpp

    backend = model.backend
    session = Session(PROMPT, width=2, max_tokens=4)
    check(llm, backend, session, [Request((4,))])

    def interrupted(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(llama_cpp, "llama_decode", interrupted)
        answers(backend, session, [Request((4, 5))])
    check(llm, backend, session, [Request((4, 5, 6))])


def test_a_llama_made_for_embeddings_still_gives_logits(tiny_path, llm):
    backend = grammarc.Model(open_llama(tiny_path, embedding=True)).backend
    session = Session(PROMPT, width=2, max_tokens=4)
    check(llm, backend, session, [Request((4, 5), 3)])
