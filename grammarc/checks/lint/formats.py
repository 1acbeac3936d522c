"""Findings as text for people, as JSON for programs, and as annotations for GitHub Actions."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from grammarc.checks.lint.findings import Finding
from grammarc_runtime.base.errors import Location

_GITHUB_DATA = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_GITHUB_PROPERTY = {**_GITHUB_DATA, **str.maketrans({":": "%3A", ",": "%2C"})}


def as_text(findings: Sequence[Finding]) -> str:
    blocks = []
    for finding in findings:
        head = finding.location.describe(f"{finding.code}: {_printable(finding.message)}")
        blocks.append("".join(f"{line}\n" for line in (head, *(f"  {note}" for note in _notes(finding)))))
    return "\n".join(blocks)


def as_json(findings: Sequence[Finding]) -> str:
    records = [
        {
            "code": finding.code,
            "path": finding.location.path,
            "line": finding.location.line,
            "column": finding.location.column,
            "pointer": finding.location.pointer,
            "message": finding.message,
            "example": finding.example,
            "fix": finding.fix,
        }
        for finding in findings
    ]
    return json.dumps(records, ensure_ascii=False, indent=2) + "\n"


def as_github(findings: Sequence[Finding]) -> str:
    lines = []
    for finding in findings:
        body = "\n".join([_printable(finding.message), *_notes(finding)])
        lines.append(annotation("warning", body, finding.location, finding.code) + "\n")
    return "".join(lines)


def annotation(level: str, message: str, place: Location | None, title: str | None = None) -> str:
    """One line, whatever the message holds. GitHub obeys a line of either stream that looks like this."""
    known = {"file": place.path, "line": place.line, "col": place.column} if place else {}
    properties = ",".join(
        f"{key}={_printable(str(value).translate(_GITHUB_PROPERTY))}"
        for key, value in {**known, "title": title}.items()
        if value
    )
    return f"::{level}{properties and ' '}{properties}::{_printable(message.translate(_GITHUB_DATA))}"


FORMATS: dict[str, Callable[[Sequence[Finding]], str]] = {
    "text": as_text,
    "json": as_json,
    "github": as_github,
}


def _notes(finding: Finding) -> list[str]:
    notes = [] if finding.example is None else [f"example: {json.dumps(finding.example, ensure_ascii=False)}"]
    notes += [f"fix: {finding.fix}"] if finding.fix else []
    return list(map(_printable, notes))


def _printable(text: str) -> str:
    """Messages quote the grammar, which must not be able to send escape codes to a terminal."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
