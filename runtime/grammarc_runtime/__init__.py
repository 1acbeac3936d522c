"""All that inference needs: vocabularies, saved grammars, matchers and searches.

Only the names in `__all__` are public. Submodules are internal and may change.
"""

from typing import TYPE_CHECKING

from grammarc_runtime.exports import lazy_getattr
from grammarc_runtime.version import __version__

if TYPE_CHECKING:
    from grammarc_runtime.compiled import CompiledGrammar, load
    from grammarc_runtime.errors import (
        ArgumentError,
        ArtifactError,
        BudgetError,
        GrammarcError,
        GrammarError,
        GrammarWarning,
        LimitError,
        ModelError,
        VocabularyError,
    )
    from grammarc_runtime.limits import Limits
    from grammarc_runtime.llama.model import Model
    from grammarc_runtime.matcher import Matcher, fill_bitmasks
    from grammarc_runtime.processors import LlamaLogitsProcessor, TransformersLogitsProcessor
    from grammarc_runtime.search import Result, generate, stream
    from grammarc_runtime.vocabulary import Vocabulary
else:
    __getattr__ = lazy_getattr(
        __name__,
        {
            "grammarc_runtime.compiled": ["CompiledGrammar", "load"],
            "grammarc_runtime.errors": [
                "ArgumentError",
                "ArtifactError",
                "BudgetError",
                "GrammarcError",
                "GrammarError",
                "GrammarWarning",
                "LimitError",
                "ModelError",
                "VocabularyError",
            ],
            "grammarc_runtime.limits": ["Limits"],
            "grammarc_runtime.llama.model": ["Model"],
            "grammarc_runtime.matcher": ["Matcher", "fill_bitmasks"],
            "grammarc_runtime.processors": ["LlamaLogitsProcessor", "TransformersLogitsProcessor"],
            "grammarc_runtime.search": ["Result", "generate", "stream"],
            "grammarc_runtime.vocabulary": ["Vocabulary"],
        },
    )

__all__ = [
    "ArgumentError",
    "ArtifactError",
    "BudgetError",
    "CompiledGrammar",
    "GrammarError",
    "GrammarWarning",
    "GrammarcError",
    "LimitError",
    "Limits",
    "LlamaLogitsProcessor",
    "Matcher",
    "Model",
    "ModelError",
    "Result",
    "TransformersLogitsProcessor",
    "Vocabulary",
    "VocabularyError",
    "__version__",
    "fill_bitmasks",
    "generate",
    "load",
    "stream",
]
