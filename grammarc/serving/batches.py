"""`generate_many` over the rows of a table, in the form that Ray Data's `map_batches` runs in an actor."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from typing import Any, Unpack

import numpy as np

from grammarc.inference import AnyGrammar, GenerateOptions, compiled_for, split_options, with_validation
from grammarc.inference.answering import json_fields
from grammarc_runtime.base.errors import ArgumentError, GrammarcError
from grammarc_runtime.llama.entry import search_many, settings_for_many
from grammarc_runtime.llama.model import Model
from grammarc_runtime.search.many import DEFAULT_PARALLEL
from grammarc_runtime.search.results import Result

# No value is ever null. A batch with only nulls in a column would be saved with another type than the rest.
_ADDED = {"answer": object, "forced": bool, "results": object, "error": object}


class BatchGenerator:
    """Loads a model and a grammar once, and then answers the prompts in each batch that it is called with.

    `model` and the `n_` options are those of `Model.load`, and the other options those of `generate_many`.
    A prompt, in `column`, is raw text or a list of messages. `prefix` begins each new column's name.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        grammar: AnyGrammar,
        *,
        column: str = "prompt",
        prefix: str = "",
        parallel: int = DEFAULT_PARALLEL,
        n_threads: int | None = 1,
        n_ctx: int | None = None,
        n_gpu_layers: int = 0,
        **options: Unpack[GenerateOptions],
    ) -> None:
        for_grammar, for_search = split_options(options)
        self._settings = with_validation(settings_for_many(for_search), grammar, as_json=True)
        self._column, self._prefix, self._parallel = column, prefix, parallel
        self._model = Model.load(model, n_threads=n_threads, n_ctx=n_ctx, n_gpu_layers=n_gpu_layers)
        vocabulary = self._model.vocabulary
        # A grammar for another tokenizer is the job's fault, and must not become an error in every row.
        self._grammar = compiled_for(grammar, vocabulary, **for_grammar).for_vocabulary(vocabulary)

    def __call__(self, batch: Any) -> Any:
        """The batch with the columns `answer`, `forced`, `results` and `error` added.

        It is a dict of columns, a pyarrow Table or a pandas DataFrame, and the same kind comes back.
        """
        is_arrow = hasattr(batch, "append_column")
        self._check_names(batch.column_names if is_arrow else list(batch))
        prompts = batch[self._column].to_pylist() if is_arrow else batch[self._column]
        rows = self._rows([_plain(prompt) for prompt in prompts])
        added = {
            self._prefix + name: np.array([row[name] for row in rows], kind) for name, kind in _ADDED.items()
        }
        if not is_arrow:
            return {**batch, **added} if isinstance(batch, Mapping) else batch.assign(**added)
        import pyarrow

        for name, values in added.items():
            kind = pyarrow.bool_() if values.dtype == bool else pyarrow.string()
            batch = batch.append_column(name, pyarrow.array(values, kind))
        return batch

    def _check_names(self, names: list[str]) -> None:
        if self._column not in names:
            raise ArgumentError(
                f"there is no column {self._column!r}; give column=, as one of {', '.join(map(repr, names))}"
            )
        for name in _ADDED:
            if self._prefix + name in names:
                raise ArgumentError(
                    f'the column {self._prefix + name!r} would be overwritten; give, say, prefix="new_"'
                )

    def _rows(self, prompts: list[Any]) -> list[dict[str, Any]]:
        searches = search_many(self._model, self._grammar, prompts, self._parallel, self._settings)
        rows = []
        for _ in prompts:
            try:
                rows.append(_row(next(searches), ""))
            except GrammarcError as error:
                rows.append(_row([], f"{type(error).__name__}: {error}"))
        return rows


def _row(results: list[Result], error: str) -> dict[str, Any]:
    return {
        "answer": results[0].text if results else "",
        "forced": bool(results) and results[0].forced,
        "results": json.dumps(list(map(json_fields, results)), ensure_ascii=False),
        "error": error.encode(errors="backslashreplace").decode(),
    }


def _plain(value: Any) -> Any:
    """A table holds lists as arrays, and gives each message the fields of all the others, as nulls."""
    if isinstance(value, np.ndarray | list):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items() if item is not None}
    return str(value) if isinstance(value, str) else value
