"""Compile grammars to exact token masks, and search language models under them.

Only the names in `__all__` are public. Submodules are internal and may change.
"""

from typing import TYPE_CHECKING

from grammarc_runtime.exports import lazy_getattr
from grammarc_runtime.version import __version__

if TYPE_CHECKING:
    from grammarc.compiler import compile
    from grammarc.grammar import Grammar
    from grammarc.inference import choose, generate, stream
    from grammarc.lazy_grammar import lazy
    from grammarc.syntax import parse
    from grammarc.tools import ToolCalls, chat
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
    from grammarc_runtime.search import Result
    from grammarc_runtime.vocabulary import Vocabulary
else:
    __getattr__ = lazy_getattr(
        __name__,
        {
            "grammarc.compiler": ["compile"],
            "grammarc.grammar": ["Grammar"],
            "grammarc.inference": ["choose", "generate", "stream"],
            "grammarc.lazy_grammar": ["lazy"],
            "grammarc.syntax": ["parse"],
            "grammarc.tools": ["ToolCalls", "chat"],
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
            "grammarc_runtime.search": ["Result"],
            "grammarc_runtime.vocabulary": ["Vocabulary"],
        },
    )

__all__ = [
    "ArgumentError",
    "ArtifactError",
    "BudgetError",
    "CompiledGrammar",
    "Grammar",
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
    "ToolCalls",
    "TransformersLogitsProcessor",
    "Vocabulary",
    "VocabularyError",
    "__version__",
    "chat",
    "choose",
    "compile",
    "fill_bitmasks",
    "generate",
    "lazy",
    "load",
    "parse",
    "stream",
]
