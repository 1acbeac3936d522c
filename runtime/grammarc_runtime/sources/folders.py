"""A model's files, wherever they are kept, and the choice of a GGUF among them."""

import json
import re
from collections import defaultdict
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from grammarc_runtime.sources.errors import SourceError
from grammarc_runtime.sources.gguf_header import Header, describe_foreign_file, read_header

# The subfolder in which transformers saves each chat template but the default.
NAMED_TEMPLATES = "additional_chat_templates"
_MODEL_SUFFIXES = (".safetensors", ".json", ".jinja")
_PART = re.compile(r"(.*)-(\d{5})-of-(\d{5})(\.gguf)", re.IGNORECASE)
# Projectors, importance matrices, hidden files, and the draft heads of speculative decoding.
_NOT_A_MODEL = re.compile(
    r"mmproj|imatrix\.gguf$|(^|/)\.|(^|/)(mtp|eagle3|dflash|dspark)-[^/]*$", re.IGNORECASE
)
_QUANTIZATION = re.compile(
    r"(?:^|[-._/])((?:UD-)?(?:[IT]?Q\d(?:_[A-Z0-9]+)*|B?FP?(?:16|32)|MXFP4(?:_MOE)?))(?=$|[-./])",
    re.IGNORECASE,
)


class Identity(NamedTuple):
    """Where a model is, and a text that changes whenever one of its files does."""

    place: str
    version: str


class Folder:
    """A folder on this machine. `names` are its files; `quantization` is the GGUF that the user asked for."""

    def __init__(self, label: str, names: list[str], quantization: str | None = None) -> None:
        self.label = label
        self.names = sorted(names)
        self.quantization = quantization

    @staticmethod
    def local(path: Path) -> "Folder":
        children = (*path.iterdir(), *path.glob(f"{NAMED_TEMPLATES}/*.jinja"))
        return Folder(
            str(path), [child.relative_to(path).as_posix() for child in children if child.is_file()]
        )

    def path(self, name: str) -> Path:
        """Where one of `names` can be read."""
        return Path(self.label, name)

    def header(self, name: str) -> Header:
        return read_header(self.path(name))

    def identity(self) -> Identity:
        path = Path(self.label).resolve()
        stats = {name: self.path(name).stat() for name in self.names if name.endswith(_MODEL_SUFFIXES)}
        versions = {name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()}
        return Identity(str(path), json.dumps(versions))

    def describe_choice(self, quantization: str, first_file: str) -> str:
        """What the user would type to choose this GGUF."""
        return str(self.path(first_file))

    def json(self, name: str) -> dict[str, Any]:
        """The object in a JSON file; empty if there is no such file."""
        return read_json(self.path(name)) if name in self.names else {}

    def gguf_models(self) -> list[str]:
        """The first file of each GGUF model, leaving out the files that only go with one."""
        files = (name for name in self.names if name.lower().endswith(".gguf"))
        return sorted({gguf_parts(name)[0] for name in files if not _NOT_A_MODEL.search(name)})

    def chosen_gguf(self) -> list[str]:
        """All the parts of the GGUF that the user asked for, or of the only one."""
        models = self.gguf_models()
        if not models:
            raise SourceError(f"{self.label} has no GGUF file; leave out ':{self.quantization}'")
        wanted = (self.quantization or "").lower()
        found = [name for name in models if not wanted or wanted in _selectors(name)]
        if len(found) != 1:
            problem = "several GGUF files" if found else "no GGUF file"
            if wanted:
                problem += f" for {self.quantization!r}"
            raise SourceError(f"{self.label} has {problem}; choose one of:{self._choices(found or models)}")
        parts = gguf_parts(found[0])
        for part in parts:
            if part not in self.names:
                raise SourceError(f"{self.label} lacks {part}, one of the {len(parts)} parts of this model")
        return parts

    def _choices(self, models: list[str]) -> str:
        by_quantization = defaultdict(list)
        for name in models:
            by_quantization[_quantization(name)].append(name)
        return "".join(
            f"\n  {self.describe_choice(label if label and len(names) == 1 else name, name)}"
            for label, names in sorted(by_quantization.items())
            for name in names
        )


class HeldFolder(Folder):
    """JSON files that are in memory already, in front of those of another folder."""

    def __init__(self, label: str, held: dict[str, dict[str, Any]], behind: Folder | None = None) -> None:
        self._held, self._behind = held, behind or Folder(label, [])
        super().__init__(label, list({*held, *self._behind.names}))

    def path(self, name: str) -> Path:
        return self._behind.path(name)

    def json(self, name: str) -> dict[str, Any]:
        return self._held[name] if name in self._held else self._behind.json(name)


def gguf_parts(name: str) -> list[str]:
    """The names of all files of the GGUF that `name` belongs to."""
    match = _PART.fullmatch(name)
    if match is None or int(match[3]) == 0:
        return [name]
    return [f"{match[1]}-{part:05}-of-{match[3]}{match[4]}" for part in range(1, int(match[3]) + 1)]


def _quantization(name: str) -> str:
    labels = _QUANTIZATION.findall(name)
    return labels[-1].upper() if labels else ""


def _selectors(name: str) -> set[str]:
    return {_quantization(name).lower(), name.lower(), PurePosixPath(name).name.lower()}


def read_json(path: Path) -> dict[str, Any]:
    data = path.read_bytes()
    try:
        value = json.loads(data)
    except (ValueError, RecursionError) as error:
        problem = describe_foreign_file(data[:100]) or f"is not valid JSON ({error})"
        raise SourceError(f"{path} {problem}") from None
    if not isinstance(value, dict):
        raise SourceError(f"{path} must hold a JSON object")
    return value
