"""The schemas in a tag, in each of the styles that XGrammar writes values in."""

from __future__ import annotations

import re
from collections import ChainMap
from dataclasses import replace

from grammarc.grammar import Rule
from grammarc.grammar.expressions import Characters, Expression, Repeat, sequence
from grammarc.syntax.json_schema import JsonRules, SchemaView, Style
from grammarc.syntax.json_schema.framed import FramedValues, marker
from grammarc.syntax.json_schema.notations import (
    GEMMA,
    GLM_ELEMENTS,
    JSON,
    MINIMAX_ELEMENTS,
    QWEN_ELEMENTS,
    Arguments,
    Elements,
    Members,
    dsml_elements,
)
from grammarc.syntax.json_schema.spelling import ranges_of
from grammarc_runtime.base.errors import GrammarWarning
from grammarc_runtime.base.limits import Limits

# XGrammar's names. Its elements have no line breaks of their own, but take whitespace between the tags.
ARGUMENTS_BY_STYLE: dict[str, Arguments | None] = {
    "json": None,
    "qwen_xml": Elements(QWEN_ELEMENTS.opening, ">", QWEN_ELEMENTS.closing.strip()),
    **{
        style: replace(elements, closing=elements.closing.strip())
        for style, elements in (
            ("minimax_xml", MINIMAX_ELEMENTS),
            ("glm_xml", GLM_ELEMENTS),
            ("deepseek_xml", dsml_elements("｜DSML｜parameter")),
            ("deepseek_v4_1_xml", dsml_elements("｜DSML｜ parameter")),
        )
    },
    "gemma": Members(replace(GEMMA, python_constants=False)),
}


class Schemas:
    """Those of one style, which share their rules for strings, numbers and the like."""

    def __init__(
        self,
        style: Style,
        arguments: Arguments | None,
        excludes: tuple[str, ...],
        limits: Limits,
        lenient: bool,
    ) -> None:
        self._arguments, self._warnings_taken = arguments, 0
        self._notes: list[str] = []
        notation = arguments.notation if arguments else JSON
        end = arguments.closing if isinstance(arguments, Elements) else notation.fence
        if markers := tuple(filter(None, (end, *excludes))):
            self._values = FramedValues(
                style, notation, markers, limits=limits, lenient=lenient, warn=self._notes.append
            )
            self.table = self._values.json
        else:
            self.table = JsonRules(style, limits=limits, lenient=lenient)
        # A rule for each schema, in front of those of the table.
        self.rules: ChainMap[str, Rule] = ChainMap({}, self.table.rules)

    def written(self, schema: SchemaView) -> Expression:
        if not isinstance(self._arguments, Elements):
            return schema.expression()
        space = Repeat(Characters(ranges_of(" \t\r\n")), 0, self.table.spelling.style.max_indent + 1)

        def markup(text: str) -> Expression:
            return sequence(*(marker(part) if part != "\n" else space for part in re.split("(\n)", text)))

        opening = replace(self._arguments, opening=f"\n{self._arguments.opening}")
        return sequence(self._values.elements(schema, opening, markup, padding=space), space)

    def new_warnings(self) -> list[GrammarWarning]:
        new = [*self.table.warnings[self._warnings_taken :], *map(GrammarWarning, dict.fromkeys(self._notes))]
        self._warnings_taken = len(self.table.warnings)
        self._notes.clear()
        return new
