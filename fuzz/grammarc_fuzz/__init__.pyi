from .generated import grammars as grammars, vocabularies as vocabularies
from .reference import Reference as Reference
from .strategies import near_misses as near_misses, sentences as sentences, token_paths as token_paths
