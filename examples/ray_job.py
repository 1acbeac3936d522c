"""Extracts a place from each row of a Parquet or JSON Lines file, on Ray, and saves the rows as Parquet.

    python ray_job.py reviews.jsonl places/ --actors 2

Each row needs a column `review`. Read docs/ray.md first: Ray's defaults reach beyond the machine.
"""

import argparse

import pydantic
import ray

import grammarc


class Place(pydantic.BaseModel):
    city: str
    country: str


def with_prompt(row):
    question = f"Give the city and the country of this review, as JSON.\n\n{row['review']}"
    # A row with no review gets no prompt, and so an error.
    return row | {"prompt": [{"role": "user", "content": question}] if row["review"] else []}


def extract(source, output, model, actors):
    read = ray.data.read_parquet if source.endswith(".parquet") else ray.data.read_json
    answered = (
        read(source)
        .map(with_prompt)
        .map_batches(
            grammarc.BatchGenerator,
            fn_constructor_args=(model, Place),
            fn_constructor_kwargs={"max_tokens": 48, "beams": 2},
            compute=ray.data.ActorPoolStrategy(size=actors),
            batch_size=32,
            batch_format="pyarrow",
        )
    )
    answered.write_parquet(output)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source")
    parser.add_argument("output")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--actors", type=int, default=2)
    arguments = parser.parse_args()
    # Reading and writing need a CPU beside the actors'.
    ray.init(include_dashboard=False, num_cpus=arguments.actors + 1)
    extract(arguments.source, arguments.output, arguments.model, arguments.actors)
