"""Hypothesis strategies and property checks for grammars, and the plain reference for masks."""

from typing import TYPE_CHECKING

from grammarc_runtime.exports import lazy_getattr

if TYPE_CHECKING:
    from grammarc_fuzz.generated import grammars, vocabularies
    from grammarc_fuzz.reference import Reference
    from grammarc_fuzz.strategies import near_misses, sentences, token_paths
else:
    __getattr__ = lazy_getattr(
        __name__,
        {
            "grammarc_fuzz.generated": ["grammars", "vocabularies"],
            "grammarc_fuzz.reference": ["Reference"],
            "grammarc_fuzz.strategies": ["near_misses", "sentences", "token_paths"],
        },
    )

__all__ = ["Reference", "grammars", "near_misses", "sentences", "token_paths", "vocabularies"]
