"""The report of `grammarc test` in JUnit's XML."""

from __future__ import annotations

import re
from pathlib import Path
from xml.etree import ElementTree

from grammarc_fuzz.runner import Case, Suite
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.files import replacing

# XML has no way to write these, not even as references.
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def write_junit(path: Path, suites: list[Suite], seed: int) -> None:
    root = ElementTree.Element(
        "testsuites", _totals("grammarc", [c for suite in suites for c in suite.cases])
    )
    for suite in suites:
        element = ElementTree.SubElement(root, "testsuite", _totals(suite.name, suite.cases))
        properties = ElementTree.SubElement(element, "properties")
        ElementTree.SubElement(properties, "property", name="seed", value=str(seed))
        for case in suite.cases:
            names = {
                "classname": _legal(suite.name),
                "name": _legal(case.name),
                "time": f"{case.seconds:.3f}",
            }
            inner = ElementTree.SubElement(element, "testcase", names)
            if case.status != "passed":
                message = _legal(case.message)
                ElementTree.SubElement(inner, case.status, message=message.partition("\n")[0]).text = message
        ElementTree.SubElement(element, "system-out").text = _legal("\n".join(suite.notes))
    ElementTree.indent(root)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as draft:
            ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)
    except OSError as error:
        raise ArgumentError(f"{path}: cannot write the report: {error.strerror or error}") from None


def _totals(name: str, cases: list[Case]) -> dict[str, str]:
    return {
        "name": _legal(name),
        "tests": str(len(cases)),
        "failures": str(sum(case.status == "failure" for case in cases)),
        "errors": str(sum(case.status == "error" for case in cases)),
        "time": f"{sum(case.seconds for case in cases):.3f}",
    }


def _legal(text: str) -> str:
    return _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], text)
