"""Has Lark load a grammar and its imports, and keeps the positions that Lark does not."""

from __future__ import annotations

import graphlib
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import lark
from lark import load_grammar as loader

from grammarc.grammar.nesting import check_brackets
from grammarc.grammar.source import Source
from grammarc.grammar.supplied import check_names
from grammarc.syntax.lark.string_lists import StringLists
from grammarc_runtime.base.errors import GrammarcError, GrammarError, GrammarLimitError, Location
from grammarc_runtime.base.limits import Limits, past_limit
from grammarc_runtime.base.slips import pasting_slip

_BRACKETS = re.compile(
    r'"(?:\\.|[^"\\\n])*+"?|(?://|#).*|/(?:\\.|[^/\\])*+/?|(?P<open>[(\[{])|(?P<close>[)\]}])'
)
_NAME_IN_MESSAGE = re.compile(r"(?:['`(]|: |\b(?:rule|terminal|for|at|Parameter) )(?=(\w+))")


class _Import(NamedTuple):
    """What Lark asks `_import` for."""

    folder: Any
    name: str


@contextmanager
def using_lark_internals() -> Iterator[None]:
    """Lark's loader is no public interface. A failure that no grammar explains is put down to its version."""
    try:
        yield
    except (AssertionError, AttributeError, TypeError) as error:
        raise GrammarcError(
            f"the grammar loader of lark {lark.__version__} does not work as grammarc expects ({error!r}); "
            "its internals may have changed, so install a lark that grammarc requires (pip check names it)"
        ) from error


class GrammarFiles:
    """`sources` begins with the grammar itself. `loaded` is Lark's, with rules still in EBNF.

    With `with_lists`, long runs of strings are kept from Lark, and are in `lists`. The names in `supplied`
    need no definition.
    """

    def __init__(
        self, source: Source, limits: Limits, with_lists: bool, supplied: Collection[str] = ()
    ) -> None:
        self.limits = limits
        self.lists = StringLists()
        self._with_lists = with_lists
        self._texts: dict[Source, str] = {}
        # The terminals that only list strings, and so are never written out as a regex.
        self._long_lists: set[str] = set()
        self.sources: list[Source] = []
        self.imports: dict[Path, None] = {}
        self.ignores: list[Location] = []
        self._mentions: dict[str, list[Location]] = {}
        self._definitions: dict[str, list[Location]] = {}
        self._terminal_parts: dict[str, list[str]] = {}
        self._ignored_parts: list[str] = []
        self._declared: dict[str, Location] = {}
        self._original_names: dict[str, str] = {}
        self._wanted: dict[str, list[_Import]] = {}
        self._import_graph: dict[_Import, list[_Import]] = {}
        importers: list[Any] = [self._import]
        self._builder: Any = loader.GrammarBuilder(import_paths=importers)
        try:
            self._add(source)
            self._refuse_within_terminals(supplied)
            self._builder.load_grammar(self._texts[source], source.name)
            self._declare(supplied)
            self.loaded = _build(self._builder)
        except lark.GrammarError as error:
            raise self._placed(str(error)) from None
        except (AssertionError, AttributeError) as error:
            if fault := self._fault_behind(error):
                raise fault from None
            raise

    def definition(self, name: str) -> Location:
        """Where a rule or terminal is defined or, failing that, imported."""
        for known in (self._definitions, self._mentions):
            # Lark prefixes what an import brings along with the name of its file.
            for form in (name, unprefixed(name)):
                if form in known:
                    return known[form][0]
        return self.sources[0].locate(0)

    def is_part_of_ignored(self, name: str) -> bool:
        return name in self._ignored_parts

    def locate(self, token: lark.Token, offset: int = 0) -> Location:
        start = token.start_pos or 0
        source = next((s for s in self.sources if s.text.startswith(token, start)), self.sources[0])
        return source.locate(start + offset)

    def _add(self, source: Source, is_library: bool = False) -> None:
        is_main = not self.sources
        self.sources.append(source)
        text = self._texts[source] = self.lists.take_from(source) if self._with_lists else source.text
        check_brackets(text, _BRACKETS, self.limits, source.locate)
        for statement in (_parse_library if is_library else _parse)(source, text).children:
            tokens = list(_tokens(statement))
            places = [source.locate(token.start_pos or 0) for token in tokens]
            names = [
                (t, place) for t, place in zip(tokens, places, strict=True) if t.type in ("RULE", "TERMINAL")
            ]
            for token, place in names:
                self._mentions.setdefault(str(token), []).append(place)
            if statement.data in ("term", "override", "extend") and tokens[0].type == "TERMINAL":
                parts = self._terminal_parts.setdefault(str(tokens[0]), [])
                parts += (each for token in tokens[1:] for each in self.lists.literals(token))
                self._long_lists.discard(tokens[0])
                if statement.data == "term" and self.lists.only_strings(statement.children[-1]):
                    self._long_lists.add(str(tokens[0]))
            if statement.data == "ignore" and len(tokens) > 1:
                self._ignored_parts += map(str, tokens)
            if statement.data == "declare":
                self._declared.update({str(token): place for token, place in names})
            if statement.data == "import":
                parts, folder, aliases = self._builder._unpack_import(statement, source.name)
                self._wanted.setdefault(source.name, []).append(_Import(folder, f"{Path(*parts)}.lark"))
                self._original_names.update({alias: name for name, alias in aliases.items()})
            if statement.data == "ignore" and is_main:
                self.ignores.append(places[0] if places else source.locate(0))
            elif statement.data in ("rule", "term", "override") or (statement.data == "import" and is_main):
                for token, place in _defined(statement, names):
                    self._definitions.setdefault(str(token), []).append(place)
        self._refuse_huge_terminals()

    def _refuse_within_terminals(self, supplied: Collection[str]) -> None:
        """Lark pastes a terminal's regex into those that use it, and a grammar has none to paste."""
        for user, parts in self._terminal_parts.items():
            if user not in supplied and (name := next((part for part in parts if part in supplied), None)):
                problem = f"rules cannot supply {name}, as it is a part of the terminal {user}"
                raise GrammarError(f"{problem}; supply {user} too, or make it a rule", self.definition(user))

    def _declare(self, supplied: Collection[str]) -> None:
        defined = self._builder._definitions
        if missing := [name for name in supplied if name not in defined]:
            rules = (each for each in defined.values() if each.tree and not each.is_term)
            check_names(missing, set(map(str, defined)).union(*map(_used_names, rules)), self.sources[0])
            self._builder.load_grammar(f"%declare {' '.join(missing)}")

    def _refuse_huge_terminals(self) -> None:
        """Terminals that each use the last one twice double at every step, and Lark would write them out."""
        lengths: dict[str, int] = {}
        known = self._terminal_parts
        uses = {name: [part for part in parts if part in known] for name, parts in known.items()}
        with suppress(graphlib.CycleError):  # Lark reports recursion itself.
            for name in graphlib.TopologicalSorter(uses).static_order():
                parts = self._terminal_parts[name]
                lengths[name] = sum(lengths.get(part, len(part)) for part in parts) if parts else len(name)
                if parts and lengths[name] > self.limits.max_terminal_length and name not in self._long_lists:
                    problem = past_limit(
                        self.limits, "max_terminal_length", f"written out, the terminal {name}"
                    )
                    raise GrammarLimitError(f"{problem}, or make it a rule", self.definition(name))

    def _import(self, folder: Any, name: str) -> tuple[Any, str]:
        """`folder` is None for `%import lib.X`, and that of the importing file for `%import .lib.X`."""
        main = self.sources[0]
        if not isinstance(folder, str):
            try:
                resource, text = loader.stdlib_loader(folder, name)
            except OSError:
                pass
            else:
                self._add_once(Source(text, Path("<lark>", name)), is_library=True)
                return resource, text
        place = self._mentions.get(Path(name).stem, [main.locate(0)])[0]
        if main.path is None:
            problem = f"cannot import {name}: a grammar given as text can import only Lark's own grammars"
            raise GrammarError(f"{problem}, such as common; pass the Path of the grammar's file", place)
        path = Path(folder if isinstance(folder, str) else main.path.parent, name)
        if not path.is_file():
            raise GrammarError(f"cannot import {name}: there is no file {path}", place)
        self.imports[path] = None
        self._add_once(source := Source.read(path))
        self._import_graph[_Import(folder, name)] = self._wanted.get(source.name, [])
        try:
            graphlib.TopologicalSorter(self._import_graph).prepare()
        except graphlib.CycleError:
            problem = f"the imports form a cycle through {name}"
            raise GrammarError(f"{problem}; move what the files share into another one", place) from None
        return str(path), self._texts[source]

    def _add_once(self, source: Source, is_library: bool = False) -> None:
        if source not in self.sources:
            self._add(source, is_library)

    def _placed(self, message: str) -> GrammarError:
        """Lark's error, at the first name that it mentions."""
        message = message[0].lower() + message[1:]
        names = [form for name in _NAME_IN_MESSAGE.findall(message) for form in (name, unprefixed(name))]
        name = next((name for name in names if name in self._mentions), None)
        if name is None:
            inlined = re.search(r"^[ \t]*!?\?!?_", self.sources[0].text, re.MULTILINE)
            return self.sources[0].error(message, inlined.end() - 1 if inlined and "?rule" in message else 0)
        if "more than once" in message and name in self._definitions:
            places = self._definitions[name]
            last = [place for place in places if place.path == places[0].path][-1]
            return GrammarError(f"{message}; rename one, or use %override or %extend", last)
        if "not defined" in message:
            # An import counts as the name's definition.
            is_imported = name in self._definitions
            message += (
                "; the file that it is imported from lacks it"
                if is_imported
                else "; define it, or %import it"
            )
        return GrammarError(message, self._mentions[name][0])

    def _fault_behind(self, error: Exception) -> GrammarError | None:
        """Lark trips over a few faults instead of reporting them. This finds one, if the grammar has it."""
        if isinstance(error, AssertionError) and str(error).startswith("Inconsistent base_path"):
            problem = "one file is imported both with a leading dot and without; write both imports alike"
            return GrammarError(problem, self.definition(str(error).split()[-1].split(".")[0]))
        in_terminals = set(self._ignored_parts).union(*self._terminal_parts.values())
        for alias, name in self._original_names.items():
            if alias in in_terminals:
                in_terminals.add(name)
        for name, place in self._declared.items():
            if name in in_terminals:
                problem = (
                    f"{name} has no pattern, as it comes from %declare, so it cannot be part of a terminal"
                )
                return GrammarError(f"{problem}; give it a pattern", place)
            if name.islower() and place.path != self.sources[0].name:
                return GrammarError(f"an imported file cannot %declare the rule {name}; define it", place)
        return None


def _build(builder: Any) -> Any:
    """Lark's checks take time cubic in the depth of a definition, so they are shown flat copies."""
    trees = {name: definition.tree for name, definition in builder._definitions.items()}
    for definition in builder._definitions.values():
        definition.tree = definition.tree and _flattened(definition.tree)
    loaded = builder.build()
    loaded.rule_defs = [(name, names, trees[name], options) for name, names, _, options in loaded.rule_defs]
    loaded.term_defs = [(name, (trees[name], priority)) for name, (_, priority) in loaded.term_defs]
    return loaded


def _used_names(definition: Any) -> set[str]:
    symbols = definition.tree.scan_values(lambda value: isinstance(value, lark.grammar.Symbol))
    return {str(symbol.name) for symbol in symbols}.difference(definition.params)


def _flattened(tree: Any) -> Any:
    """One alternative, with the symbols and the uses of templates that `tree` has."""
    outer, items = [tree], list[Any]()
    for option in outer:
        if option.data != "expansion":
            outer += (child for child in option.children if isinstance(child, lark.Tree))
            continue
        for part in option.iter_subtrees():
            items += (child for child in part.children if isinstance(child, lark.grammar.Symbol))
            if part.data == "template_usage":
                items.append(lark.Tree(part.data, [part.children[0], *(None for _ in part.children[1:])]))
    return lark.Tree("expansions", [lark.Tree("expansion", items)])


def unprefixed(name: str) -> str:
    """Without the name of the file that Lark puts before an import: `_lib__item` was written `_item`."""
    if "__" not in name:
        return name
    return ("_" if name.startswith("_") else "") + name.rpartition("__")[2]


def _defined(statement: Any, names: list[tuple[lark.Token, Location]]) -> list[tuple[lark.Token, Location]]:
    if statement.data != "import":
        return names[:1]
    listed = statement.children[-1]
    return names[-len(listed.children) :] if getattr(listed, "data", None) == "name_list" else names[-1:]


def _tokens(tree: Any) -> Iterator[lark.Token]:
    pending = [tree]
    while pending:
        if isinstance(item := pending.pop(), lark.Token):
            yield item
        else:
            pending.extend(reversed(item.children))


def _open_bracket(error: Any) -> lark.Token | None:
    opened = []
    for value in error.state.value_stack:
        kind = getattr(value, "type", None)
        if kind in ("_LPAR", "_LBRA"):
            opened.append(value)
        elif kind in ("_RPAR", "_RBRA"):
            opened.pop()
    return opened[-1] if opened else None


def _parse(source: Source, text: str) -> Any:
    """`text` is what Lark is shown of the source, with all that is left at the same offsets."""
    untyped: Any = loader
    parser = untyped._get_parser()
    try:
        return parser.parse(text + "\n", "start")
    except lark.UnexpectedCharacters as error:
        problem = {
            '"': "this string is not closed on its line",
            "/": "this regex is not closed",
            "'": "strings take double quotes",
            "\\": "a \\ joins two lines, and only spaces may follow it",
        }.get(error.char, f"unexpected character {error.char!r}")
        offset = error.pos_in_stream or 0
        raise source.error(pasting_slip(source.text, offset) or problem, offset) from None
    except lark.UnexpectedToken as error:
        if error.token.type == "_NL" and (bracket := _open_bracket(error)):
            problem = f"this {bracket} is not closed; a rule goes on to another line only at a |"
            raise source.error(problem, bracket.start_pos or 0) from None
        reason = f"unexpected {str(error.token)!r}"
        with suppress(TypeError):  # Lark's search for a better message has a faulty log format.
            reason = untyped._translate_parser_exception(parser.parse, error) or reason
        offset = min(error.token.start_pos or 0, len(source.text))
        raise source.error(reason[0].lower() + reason[1:], offset) from None


_parse_library = lru_cache(maxsize=8)(_parse)
