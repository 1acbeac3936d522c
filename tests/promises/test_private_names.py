"""An underscore attribute belongs to the folder that defines it; import-linter sees only modules."""

import ast
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCES = [path for package in ("grammarc", "runtime", "fuzz") for path in (ROOT / package).rglob("*.py")]
STANDARD_LIBRARY = {"_asdict", "_exit", "_fields", "_fields_", "_replace"}
# What docs/architecture.md lists under "Borrowed internals", and the one folder that may use each.
BORROWED = {
    "grammarc": {"_grammar", "_root"},
    # What old pickles hold.
    "grammarc/tools": {"_depth", "_in_reasoning", "_is_escaped", "_unread"},
    "grammarc/serving/vllm": {"_use_async_grammar_compilation"},
    "grammarc/syntax/lark": {"_definitions", "_get_parser", "_translate_parser_exception", "_unpack_import"},
    "runtime/grammarc_runtime/kernels": {"_getvalue", "_rebuild", "_reduce"},
    "runtime/grammarc_runtime/llama": {"_ctx", "_lora_adapter", "_stack"},
}


def test_no_package_uses_the_underscore_names_of_another():
    defined, used = defaultdict(set), []
    for path in SOURCES:
        folder = path.parent.relative_to(ROOT).as_posix()
        for node in ast.walk(ast.parse(path.read_bytes())):
            match node:
                case ast.Attribute(attr=name, ctx=ast.Store()) | ast.Name(id=name, ctx=ast.Store()):
                    defined[folder].add(name)
                case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                    defined[folder].add(name)
                case ast.Attribute(attr=name):
                    used.append((folder, path.name, name))
                case ast.ImportFrom(module=str(module)) if module.startswith("grammarc"):
                    used += [(folder, path.name, alias.name) for alias in node.names]
    foreign = [
        (folder, file, name)
        for folder, file, name in used
        if name.startswith("_") and not name.startswith("__")
        if name not in defined[folder] | STANDARD_LIBRARY | BORROWED.get(folder, set())
    ]
    assert len(used) > 1000
    assert foreign == []
