"""A model's chat templates, wherever they are kept, and the one rule that chooses among them."""

import re
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any, TypeAlias

from grammarc_runtime.base.text import EncodingError, decode, with_lf
from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.folders import NAMED_TEMPLATES, Folder

# The Jinja source of each template, by its name. Empty ones are left out.
ChatTemplates: TypeAlias = dict[str, str]

_DEFAULT, _FOR_TOOLS = "default", "tool_use"
_DEFAULT_FILE = "chat_template.jinja"
_METADATA_KEY = re.compile(r"tokenizer\.chat_template(?:\.(.+))?")


def chosen_template(templates: ChatTemplates, *, with_tools: bool) -> str | None:
    return templates.get(_FOR_TOOLS if with_tools and _FOR_TOOLS in templates else _DEFAULT)


def templates_in_metadata(metadata: Mapping[str, Any], label: str) -> ChatTemplates:
    """`metadata` is that of a GGUF file, or of a `llama_cpp.Llama`."""
    templates = {}
    for key, source in metadata.items():
        if match := _METADATA_KEY.fullmatch(key):
            if not isinstance(source, str):
                raise SourceError(f"{label} is damaged: its {key} is not of type str")
            if source:
                templates[match[1] or _DEFAULT] = source
    return templates


def templates_in_folder(folder: Folder, configured: object) -> ChatTemplates:
    """`configured` is the tokenizer's `chat_template` setting, which `chat_template.jinja` replaces."""
    if _DEFAULT_FILE in folder.names:
        templates = {_DEFAULT: _read(folder, _DEFAULT_FILE)}
    else:
        templates = _listed(
            configured or folder.json("chat_template.json").get("chat_template"), folder.label
        )
    for file in folder.names:
        if file.startswith(f"{NAMED_TEMPLATES}/") and file.endswith(".jinja"):
            templates[PurePosixPath(file).stem] = _read(folder, file)
    # GGUF's writer respells names so, and a folder must agree with the file that is made of it.
    return {re.sub("[^A-Za-z0-9]", "_", name): source for name, source in templates.items() if source}


def _listed(setting: object, label: str) -> dict[str, str]:
    templates = {}
    for entry in setting if isinstance(setting, list) else [{"name": _DEFAULT, "template": setting}]:
        match entry:
            case {"name": str(name), "template": str() | None as source}:
                templates[name] = source or ""
            case _:
                raise SourceError(f"{label}: chat_template must be a string or a list of named ones")
    return templates


def _read(folder: Folder, file: str) -> str:
    path = folder.path(file)
    try:
        return with_lf(decode(path.read_bytes(), str(path)))
    except EncodingError as error:
        raise SourceError(str(error)) from None
