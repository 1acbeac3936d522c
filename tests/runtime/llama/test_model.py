"""Loading, wrapping and closing models, and the misuses that would kill the process."""

import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import grammarc
from grammarc import ArgumentError, GrammarcError, ModelError
from support.search_models import open_llama
from support.tiny_models import write_tiny_model


def test_load_forwards_its_settings(tiny_path):
    model = grammarc.Model.load(tiny_path, n_ctx=100, n_threads=1, n_gpu_layers=3)
    parameters = model._llm.context_params
    assert (parameters.n_ctx, parameters.n_threads, parameters.n_threads_batch) == (100, 1, 1)
    assert model._llm.model_params.n_gpu_layers == 3
    assert model.backend.context_length == 100
    assert model.path == tiny_path and model.vocabulary == grammarc.Vocabulary.load(tiny_path)


def test_the_context_is_by_default_as_long_as_the_model_was_trained_for(tmp_path):
    path = write_tiny_model(tmp_path / "long.gguf", context_length=100_000)
    assert grammarc.Model.load(path).backend.context_length == 100_000


@pytest.mark.parametrize(
    "settings",
    [{"n_ctx": -1}, {"n_ctx": 2**32}, {"n_threads": 0}, {"n_threads": 10**4}, {"n_gpu_layers": "all"}],
)
def test_bad_settings_are_refused(tiny_path, settings):
    with pytest.raises(ArgumentError, match=next(iter(settings))):
        grammarc.Model.load(tiny_path, **settings)


def test_mixing_up_load_and_wrap_is_explained(tiny_path, llm):
    with pytest.raises(ArgumentError, match=r"Model\.load"):
        grammarc.Model(tiny_path)
    with pytest.raises(ArgumentError, match=r"Model\(llm\)"):
        grammarc.Model.load(llm)
    with pytest.raises(ArgumentError, match="pickled"):
        pickle.dumps(grammarc.Model(llm))


def test_a_damaged_file_is_a_model_error(tiny_path, tmp_path, capfd):
    damaged = tmp_path / "damaged.gguf"
    damaged.write_bytes(tiny_path.read_bytes().replace(b"blk.1.ffn_up", b"blk.1.ffn_xx"))
    with pytest.raises(ModelError, match=r"damaged\.gguf.*ffn_up"):
        grammarc.Model.load(damaged)
    damaged.write_bytes(tiny_path.read_bytes()[:-500])
    with pytest.raises(ModelError, match=r"damaged\.gguf"):
        grammarc.Model.load(damaged)
    assert capfd.readouterr() == ("", "")


def test_a_llama_without_weights_is_refused(tiny_path):
    with pytest.raises(ModelError, match="vocab_only"):
        grammarc.Model(open_llama(tiny_path, vocab_only=True))


def test_a_missing_extra_says_how_to_install_it(tiny_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_cpp", None)
    with pytest.raises(ModelError, match=r'pip install "\.\[llama\]"'):
        grammarc.Model.load(tiny_path)


def test_closing_leaves_a_wrapped_llama_open(tiny_path, llm):
    with grammarc.Model(llm) as wrapped, grammarc.Model.load(tiny_path) as loaded:
        assert grammarc.choose(wrapped, ["a"], "b") == {"a": 1.0}
    assert llm.model is not None and loaded._llm.model is None
    with pytest.raises(GrammarcError, match="closed"):
        grammarc.choose(wrapped, ["a"], "b")


def test_llama_cpp_logs_nothing_of_ours_and_still_logs_the_users(tmp_path, capfd):
    path = write_tiny_model(tmp_path / "window.gguf", architecture="beam")
    with grammarc.Model.load(path, n_threads=1) as model:
        grammarc.choose(model, ["a", "b"], "c")
    assert capfd.readouterr() == ("", "")
    open_llama(path, verbose=True).close()
    assert "llama_context" in capfd.readouterr().err
    open_llama(path).close()  # Verbosity is global.


MISUSES = """
    import gc, sys, threading
    import grammarc
    from grammarc_runtime.llama.context import Context, Extension
    from grammarc_runtime.search.backend import Ask, Request, Session
    from support.search_models import open_llama

    def refused(action):
        try:
            action()
        except grammarc.GrammarcError:
            return
        raise SystemExit(f"line {action.__code__.co_firstlineno} was not refused")

    def scores(model, prompt="a"):
        return grammarc.choose(model, ["a", "b", "abc abc"], prompt)

    path, byteless, *miscounted = sys.argv[1:]
    for damaged in miscounted:
        refused(lambda: grammarc.Model.load(damaged))
    small = open_llama(path, n_ctx=8, n_batch=2)
    context = Context(small, sequences=256, cells=8)  # More sequences than n_batch and n_ctx.
    assert len(context.extend([Extension(sequence, (5,), 1) for sequence in range(256)])) == 256
    context = Context(small, sequences=2, cells=600)
    assert len(context.extend([Extension(0, (5,) * 500, 500)])) == 500  # Beyond n_batch and n_outputs_max.
    refused(lambda: context.extend([Extension(0, (5,) * 500, 1)]))
    refused(lambda: Context(small, sequences=257, cells=600))
    for bad in (-2, -1, 2, 256):
        refused(lambda: context.fork(0, bad))
        refused(lambda: context.fork(bad, 0))
        refused(lambda: context.drop(bad))
        refused(lambda: context.extend([Extension(bad, (5,), 1)]))
    for bad in (-1, 10**6):
        refused(lambda: context.extend([Extension(1, (bad,), 1)]))
        refused(lambda: scores(grammarc.Model(small), [1, bad]))
    context.free()
    refused(lambda: context.extend([Extension(1, (5,), 1)]))
    refused(lambda: scores(grammarc.Model(small), "a b c " * 50))
    refused(lambda: scores(grammarc.Model(open_llama(byteless)), "a\\N{SNOWMAN}"))

    llm = open_llama(path)
    model = grammarc.Model(llm)
    session = Session((1,), width=1, max_tokens=9)
    scores(model)
    llm.close()
    refused(lambda: scores(model))
    refused(lambda: scores(model, [1, 5]))
    refused(lambda: model.backend.decode([Ask(session, [Request((5,))])]))
    refused(lambda: grammarc.Model(llm))

    def until_closed(model):
        while True:
            scores(model)
            running.set()

    for _ in range(5):
        llm, running = open_llama(path), threading.Event()
        thread = threading.Thread(target=refused, args=[lambda: until_closed(grammarc.Model(llm))])
        thread.start()
        running.wait()
        llm.close()
        thread.join()

    model = grammarc.Model(open_llama(path))
    scores(model)
    model.cycle = model
    del model
    gc.collect()
    survivor = grammarc.Model(open_llama(path))
    scores(survivor)
    print("survived")
"""


def test_no_misuse_kills_the_process(tiny_path, tmp_path):
    byteless = tmp_path / "byteless.gguf"
    byteless.write_bytes(tiny_path.read_bytes().replace(b"<0xE2>", b"<0xE1 "))
    experts = write_tiny_model(tmp_path / "experts.gguf", architecture="beam").read_bytes()
    miscounted = [tmp_path / "expert_count", tmp_path / "expert_used_count"]
    for path in miscounted:
        path.write_bytes(experts.replace(path.name.encode(), path.name.upper().encode()))
    finished = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(MISUSES), tiny_path, byteless, *miscounted],
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (finished.returncode, finished.stdout) == (0, "survived\n"), finished.stderr
    assert "Traceback" not in finished.stderr
