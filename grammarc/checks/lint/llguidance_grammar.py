"""The checks that need a grammar in llguidance's dialect as it was written, before its lexer narrows it."""

from __future__ import annotations

import re
from dataclasses import replace
from functools import partial

from grammarc.checks.lint import classes, rules
from grammarc.checks.lint.findings import Finding
from grammarc.grammar import Grammar
from grammarc.grammar.composition import sequence
from grammarc.grammar.nesting import with_deep_stack
from grammarc.syntax import ReadOptions
from grammarc.syntax.llguidance.definitions import is_terminal_name
from grammarc.syntax.llguidance.reader import as_written
from grammarc_runtime.base.limits import Limits

# Classes within classes, and operations on them, which a regex in Python's syntax cannot have.
_BEYOND_PYTHON = re.compile(r"\[\^?(?:\\.|[^\]\\\[])*?(?:\[|&&|--|~~)")


def check_llguidance(grammar: Grammar, options: ReadOptions, limits: Limits) -> list[Finding]:
    return with_deep_stack(partial(_check, grammar, options, limits), limits, grammar.source.name)


def _check(grammar: Grammar, options: ReadOptions, limits: Limits) -> list[Finding]:
    # What is supplied is no part of this text, so it only has to match something.
    parts = dict.fromkeys(options.get("rules") or (), sequence())
    written, definitions, _ = as_written(grammar.source, limits, options.get("start") or "start", parts, None)
    named = {
        name: rule if name == rule.label and not is_terminal_name(name) else replace(rule, label=None)
        for name, rule in written.rules.items()
    }
    findings = [*rules.unreachable(replace(written, rules=named)), *rules.unproductive(written)]
    for regex in definitions.regexes:
        if not _BEYOND_PYTHON.search(regex.text):
            findings += classes.in_pattern(regex.text, regex.locate)
    return findings
