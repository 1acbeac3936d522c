"""docs/api.md is made from the signatures and docstrings. To write it again, run this module as a script.

They are read from the source, so that the page is the same on every version of Python.
"""

import ast
import importlib
import inspect
import re
import textwrap
import typing
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGE = ROOT / "docs" / "api.md"
RECORD = ROOT / "tests" / "data" / "public-names.txt"
MODULES = ["grammarc", "grammarc_runtime", "grammarc_fuzz", "grammarc.beamsearch"]
# Signatures name these, though no package exports them.
UNEXPORTED = {
    "grammarc.syntax": ["ReadOptions"],
    "grammarc_runtime.search.options": ["SearchOptions"],
    "grammarc.inference": ["GenerateOptions"],
    "grammarc.inference.conversation": ["ChatOptions", "ChatStream"],
    "grammarc_runtime.search.running": ["Stream"],
    "grammarc_runtime.search.many": ["Searches"],
}
WIDTH = 110
OPENING = """\
# Python API

<!-- Made from the docstrings by `python tests/promises/test_api_reference.py`. Edit those, not this page. -->

These names keep working in later releases. Every other module and member is internal.
Signatures use these short names:

| Name | Stands for |
|---|---|
| `GrammarInput` | A grammar's text or `Path`, a JSON Schema as a dict, or a [Python type](python-types.md) |
| `AnyGrammar` | Any of those, a `Grammar`, a `CompiledGrammar`, or the `Path` of a `.grc` file |
| `Part` | A `Grammar`, or a `str` that stands for exactly that text |
| `Prompt` | A list of messages, raw text, or a list of token ids: see [prompts](generating.md#prompts) |
| `ToolsInput` | A [list of tools](tool-calls.md#tool-lists) |
| `Message` | A dict, in the form of OpenAI's messages |
| `Int32s` | A NumPy array of int32 |"""


def definition(value):
    """The last one, which follows any overloads. A composite strategy is called without its `draw`."""
    module = ast.parse(inspect.getsource(inspect.getmodule(value)))
    *_, node = (each for each in module.body if getattr(each, "name", None) == value.__name__)
    if any(ast.unparse(each).endswith("composite") for each in node.decorator_list):
        del node.args.args[0]
        node.returns = ast.parse(f"st.SearchStrategy[{ast.unparse(node.returns)}]", mode="eval")
    return node


def prose(docstring):
    """Paragraphs are filled again, indented examples are kept, and the names of pages become links."""
    for paragraph in filter(None, inspect.cleandoc(docstring or "").split("\n\n")):
        linked = re.sub(r"docs/([\w-]+\.md)", r"[\1](\1)", paragraph)
        yield paragraph if paragraph.startswith("    ") else fill(linked)


def fill(text, **options):
    return textwrap.fill(
        " ".join(text.split()), 125, break_on_hyphens=False, break_long_words=False, **options
    )


def signature(name, function, owner):
    """A default that is a constant of the owner's module is shown by its value."""
    constants = vars(inspect.getmodule(owner))
    arguments = re.sub(r"^(self|cls)\b(, )?", "", ast.unparse(function.args))
    arguments = re.sub(r"(?<==)[A-Z_]+\b", lambda default: repr(constants[default[0]]), arguments)
    arguments = arguments.replace("=", " = ")
    returns = (
        f" -> {ast.unparse(function.returns)}" if function.returns and function.name != "__init__" else ""
    )
    line = f"{name}({arguments}){returns}"
    # A line may break only before a parameter's name, or the star.
    unbreakable = re.sub(r"(?<!,) |(?<=,) (?!\*|\w+[:=])", "\N{NO-BREAK SPACE}", line)
    wrapped = textwrap.fill(unbreakable, WIDTH, subsequent_indent="    ", break_long_words=False)
    return wrapped.replace("\N{NO-BREAK SPACE}", " ")


def code(text):
    return f"```text\n{text}\n```"


def attributes(node):
    """(name, declaration, docstring) for each field and property."""
    for each, following in zip(node.body, [*node.body[1:], None], strict=True):
        if isinstance(each, ast.AnnAssign):
            is_described = isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant)
            declared = f"{each.target.id}: {ast.unparse(each.annotation)}"
            if each.value and not isinstance(each.value, ast.Call):
                declared += f" = {ast.unparse(each.value)}"
            yield each.target.id, declared, following.value.value if is_described else ""
        elif is_property(each):
            yield each.name, f"{each.name}: {ast.unparse(each.returns)}", ast.get_docstring(each) or ""


def is_property(node):
    return any(ast.unparse(each).endswith("property") for each in getattr(node, "decorator_list", ()))


def describe_class(name, cls, is_public):
    node = definition(cls)
    functions = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef)}
    if issubclass(cls, Exception):
        bases = [base.__name__ for base in cls.__bases__ if not base.__name__.startswith("_")]
        yield code(f"class {name}({', '.join(bases)})")
        yield from prose(ast.get_docstring(node))
        return
    constructor = functions.get("__init__") if is_public("__init__") else None
    if constructor:
        yield code(signature(name, constructor, cls))
    yield from prose(ast.get_docstring(node))
    if constructor:
        yield from prose(ast.get_docstring(constructor))
    if typing.is_typeddict(cls):
        yield fill("Keys: " + ", ".join(f"`{key}`" for key in cls.__annotations__) + ".")
        return

    def is_shown(member, docstring):
        is_private = member.startswith("_") and not (member == "__call__" and docstring)
        return not is_private and is_public(member) and not docstring.startswith("Internal")

    if items := [
        f"- `{declared}`. {text}" for member, declared, text in attributes(node) if is_shown(member, text)
    ]:
        yield "\n".join(fill(item, subsequent_indent="  ") for item in items)
    for member, function in functions.items():
        docstring = ast.get_docstring(function) or ""
        if is_shown(member, docstring) and not is_property(function):
            yield code(signature(f"{name}.{member}", function, cls))
            yield from prose(docstring)


def describe(name, value, is_public):
    if inspect.isclass(value):
        yield from describe_class(name, value, is_public)
    else:
        function = definition(value)
        yield code(signature(name, function, value))
        yield from prose(ast.get_docstring(function))


def kind(value):
    """Functions come first, then classes, then errors."""
    return inspect.isclass(value) + (inspect.isclass(value) and issubclass(value, Exception))


def describe_module(module, described, recorded):
    values = {name: getattr(module, name) for name in module.__all__}
    own = {name: value for name, value in values.items() if callable(value) and value not in described}
    names = sorted(own, key=lambda name: (kind(own[name]), name))
    described.update(own.values())
    yield f"## {module.__name__}"
    yield next(prose(module.__doc__))
    yield fill(
        ", ".join(f"[`{name}`](#{(module.__name__ + name).replace('.', '').lower()})" for name in names)
    )
    if others := sorted(values.keys() - own.keys()):
        opening = "It also has" if module.__name__ == "grammarc" else "It shares these with `grammarc`:"
        yield fill(f"{opening} {', '.join(f'`{name}`' for name in others)}.")
    for name in names:
        path = f"{module.__name__}.{name}"
        yield f"### {path}"
        yield from describe(name, own[name], lambda member, path=path: f"{path}.{member}" in recorded)


def paragraphs():
    recorded, described = set(RECORD.read_text(encoding="utf-8").splitlines()), set()
    yield OPENING
    for module in map(importlib.import_module, MODULES):
        yield from describe_module(module, described, recorded)
    yield "## Options and iterators"
    yield "The functions above take and return these. They are not exported."
    for module, names in UNEXPORTED.items():
        for name in names:
            yield f"### {name}"
            value = getattr(importlib.import_module(module), name)
            yield from describe(name, value, lambda member: member != "__init__")


def page():
    return "\n\n".join(paragraphs()) + "\n"


def test_the_page_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == page(), "run: python tests/promises/test_api_reference.py"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
