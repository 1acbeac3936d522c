import json
import re
from pathlib import Path

import pytest

from support.commands import MANY, written_results


def test_bad_lines_are_reported_and_skipped(generate):
    bad = [
        b"{broken",
        b"3",
        b'{"prompt": 3}',
        b'{"prompt": "a", "messages": []}',
        b'{"messages": [1, 2]}',
        b'{"messages": [{"role": "user"}]}',
        b'{"prompt": "a", "id": NaN}',
        b'{"prompt": "a", "id": 1e999}',
        b'"\\ud800"',
        b"[" * 100_000,
        json.dumps("a b " * 999).encode(),
    ]
    Path("in.jsonl").write_bytes(b"\n".join([b'"a"', *bad, b"", b'{"prompt": "b", "id": "\\ud800"}']))
    result = generate(*MANY)
    assert result.exit_code == 1
    assert re.findall(r"^in\.jsonl:(\d+): skipped", result.stderr, re.M) == [
        str(2 + n) for n in range(len(bad))
    ]
    assert [(record["line"], record.get("id")) for record in written_results()] == [
        (1, None),
        (len(bad) + 3, "\ud800"),
    ]


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8-sig", "\r\n"), ("utf-16-le", "\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_prompts_are_read_as_editors_save_them(generate, encoding, newline):
    text = '"é\u2028a"\n\n{"prompt": "b"}\n'
    expected = generate("g.gbnf", "--input", "-", stdin=text.encode())
    assert len(expected.stdout_bytes.splitlines()) == 2
    assert (
        generate("g.gbnf", "--input", "-", stdin=text.replace("\n", newline).encode(encoding)).stdout
        == expected.stdout
    )


@pytest.mark.parametrize("prompts", [["a", "b"], {"messages": [{"role": "user", "content": "a"}]}])
def test_indented_json_is_not_taken_for_lines(generate, prompts):
    result = generate("g.gbnf", "--input", "-", stdin=json.dumps(prompts, indent=2).encode())
    assert (result.exit_code, result.stdout) == (2, "")
    assert "one JSON value over several lines" in result.stderr


def test_a_file_that_is_not_text_is_refused_before_any_search(generate):
    Path("in.jsonl").write_bytes('"a"\n"é"\n'.encode("cp1252"))
    result = generate(*MANY)
    assert (result.exit_code, Path("out.jsonl").exists()) == (2, False)
    assert result.stderr.startswith("in.jsonl:2:2: byte 0xe9 is not valid UTF-8")
