"""`BatchGenerator` in two actors of a real Ray, with the real model."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pandas
import pyarrow.parquet
import pytest
import ray

import grammarc

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SCHEMA = {"properties": {"capital": {"type": "string"}}, "required": ["capital"], "type": "object"}
OPTIONS = {"closed_objects": True, "max_tokens": 16, "beams": 2}
COUNTRIES = "France Japan Italy Egypt Peru Spain Kenya Norway Cuba China Greece".split()  # noqa: SIM905
PROMPTS = [[{"role": "user", "content": f"The capital of {name}, in JSON?"}] for name in COUNTRIES]
BAD = [{"role": "user", "content": "long " * 300}]
BATCH = 2


@pytest.fixture(scope="module")
def expected():
    with grammarc.Model.load(MODEL, n_threads=1) as model:
        return list(grammarc.generate_many(model, SCHEMA, PROMPTS, **OPTIONS))


@pytest.fixture
def cluster():
    ray.init(num_cpus=3, include_dashboard=False, object_store_memory=200 << 20)
    yield
    ray.shutdown()


@pytest.mark.parametrize("kill", [False, True])
def test_the_results_are_those_of_generate_many(cluster, expected, tmp_path, kill):
    class Watched(grammarc.BatchGenerator):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            (tmp_path / f"loaded-{os.getpid()}").touch(exist_ok=False)

        def __call__(self, batch):
            if kill and 4 in batch["id"] and not (tmp_path / "killed").exists():
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return super().__call__(batch)

    rows = [{"id": number, "prompt": prompt} for number, prompt in enumerate([*PROMPTS, BAD])]
    answered = ray.data.from_items(rows, override_num_blocks=len(rows) // BATCH).map_batches(
        Watched,
        fn_constructor_args=(MODEL, SCHEMA),
        fn_constructor_kwargs=OPTIONS | {"n_ctx": 256},
        compute=ray.data.ActorPoolStrategy(size=2),
        batch_size=BATCH,
    )
    *good, bad = found = sorted(answered.take_all(), key=lambda row: row["id"])
    assert [{"id": row["id"], "prompt": list(row["prompt"])} for row in found] == rows
    for row, results in zip(good, expected, strict=True):
        assert (row["answer"], row["forced"], row["error"]) == (results[0].text, results[0].forced, "")
        assert [each["tokens"] for each in json.loads(row["results"])] == [each.tokens for each in results]
    assert bad["results"] == "[]" and "256" in bad["error"]
    assert (tmp_path / "killed").exists() == kill
    assert 2 <= len(list(tmp_path.glob("loaded-*"))) <= 2 + kill


def test_a_data_frame_comes_back_as_one(expected):
    frame = pandas.DataFrame({"prompt": [PROMPTS[0], None]}, index=[7, 3])
    answered = grammarc.BatchGenerator(MODEL, SCHEMA, **OPTIONS)(frame)
    assert answered["answer"].to_dict() == {7: expected[0][0].text, 3: ""} and answered["error"][3]


def test_the_example(tmp_path):
    reviews = ["We loved Paris, the best of France.", None, "Rome is what Italy is about."]
    lines = [json.dumps({"id": number, "review": review}) for number, review in enumerate(reviews)]
    (tmp_path / "in.jsonl").write_text("\n".join(lines))
    example = Path(__file__).parents[2] / "examples" / "ray_job.py"
    subprocess.run([sys.executable, example, tmp_path / "in.jsonl", tmp_path / "out"], check=True)
    rows = pyarrow.parquet.read_table(tmp_path / "out").sort_by("id").to_pylist()
    assert [(row["review"], bool(row["error"])) for row in rows] == [(each, not each) for each in reviews]
    assert json.loads(rows[0]["answer"]).keys() == {"city", "country"}
