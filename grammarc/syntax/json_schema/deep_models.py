"""Has Pydantic describe models that lie more deeply within each other than the recursion limit allows.

That is some 50 models. A child process cannot import a class that is local or in `__main__`, so this is done
in the caller's process, on one thread after another.
"""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Callable
from typing import Any

from grammarc.grammar.nesting import deeply_recursive, on_new_thread


def describe_deeply(model_json_schema: Callable[..., object]) -> object:
    """A RecursionError stands if the model has its own `model_json_schema`, which names no generator."""
    parameter = inspect.signature(model_json_schema).parameters.get("schema_generator")
    if parameter is None or not isinstance(parameter.default, type):
        raise RecursionError
    usual: Any = parameter.default

    class DeepGenerator(usual):  # type: ignore[misc]
        definitions: dict[str, Any]
        generate_inner = deeply_recursive(usual.generate_inner)

        def get_json_ref_counts(self, json_schema: object) -> Counter[str]:
            """Pydantic would recurse into each definition, so it sees them blank, and gets them in turn."""
            definitions, self.definitions = self.definitions, dict.fromkeys(self.definitions)
            counts, reached = Counter[str](), [json_schema]
            for schema in reached:
                found = super().get_json_ref_counts(schema)
                names = (self.json_to_defs_refs.get(ref) for ref in found if ref not in counts)
                reached += [definitions[name] for name in names if name in definitions]
                counts.update(found)
            self.definitions = definitions
            return counts

    return on_new_thread(lambda: model_json_schema(schema_generator=DeepGenerator))
