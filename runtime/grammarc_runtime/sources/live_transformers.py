"""A `transformers` tokenizer, as the files that it would save. Nothing here imports transformers."""

import json
import os
from typing import Any

from grammarc_runtime.sources.folders import HeldFolder
from grammarc_runtime.sources.tokenizer_json import TOKENIZER_FILE


def live_files(source: Any) -> HeldFolder | None:
    """None unless it is a fast tokenizer."""
    if not hasattr(getattr(source, "backend_tokenizer", None), "to_str"):
        return None
    templates = source.chat_template
    if isinstance(templates, dict):
        templates = [{"name": name, "template": template} for name, template in templates.items()]
    files = {
        TOKENIZER_FILE: json.loads(source.backend_tokenizer.to_str()),
        "tokenizer_config.json": {"eos_token": source.eos_token, "chat_template": templates},
    }
    return HeldFolder(source.name_or_path or "the tokenizer", files)


def mistral_file(source: Any) -> os.PathLike[str] | None:
    """The file behind one of mistral-common's tokenizers, which transformers and vLLM each wrap."""
    for wrapper in ("tokenizer", "instruct_tokenizer", "tokenizer"):
        source = getattr(source, wrapper, source)
    return getattr(source, "file_path", None)
