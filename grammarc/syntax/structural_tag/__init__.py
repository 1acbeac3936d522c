"""XGrammar's structural tags: JSON that lays a reply out from fixed texts, free text and schemas."""

from __future__ import annotations

from grammarc.grammar import Grammar
from grammarc.grammar.source import Source
from grammarc.syntax.json_schema import GivenDocuments
from grammarc.syntax.json_schema.sources import load_json
from grammarc.syntax.structural_tag.contents import Contents
from grammarc.syntax.structural_tag.fields import Field
from grammarc.syntax.structural_tag.formats import FormatReader
from grammarc_runtime.base.arguments import checked_switch
from grammarc_runtime.base.limits import Limits

__all__ = ["GivenDocuments", "read"]


def read(
    source: Source, *, limits: Limits, lenient: bool = False, documents: GivenDocuments | None = None
) -> Grammar:
    contents = Contents(limits, checked_switch("lenient", lenient), documents)
    reader = FormatReader(contents, limits)
    root = reader.whole(Field(load_json(source, limits, "the structural tag"), source))
    return contents.within(Grammar(reader.rules, root, "structural-tag", source, tuple(reader.warnings)))
