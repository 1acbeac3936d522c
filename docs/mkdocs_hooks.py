"""The pages are written to be read in the repository. This adapts what MkDocs reads otherwise."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
LINK_OUT_OF_DOCS = re.compile(r"\[([^\]]+)\]\(\.\./([^)#]+)[^)]*\)")
TABLE_ROW = re.compile(r"^\|.*", re.MULTILINE)
CODE = re.compile(r"`[^`]*`")


def as_path(link: re.Match[str]) -> str:
    """The site holds only docs/, so give the path in a clone. A broken link stays, and fails the build."""
    text, path = link.groups()
    if not (ROOT / path).exists():
        return link[0]
    return f"`{path}`" if text.strip("`") == path else f"{text} (`{path}`)"


def with_bare_pipes(row: re.Match[str]) -> str:
    """A code host needs the pipes in a table's code escaped, and MkDocs would show the backslash."""
    return CODE.sub(lambda code: code[0].replace(r"\|", "|"), row[0])


def on_page_markdown(markdown: str, **_: object) -> str:
    return TABLE_ROW.sub(with_bare_pipes, LINK_OUT_OF_DOCS.sub(as_path, markdown))
