"""Reads a `Layout` off a template, by cutting what it writes at the sentinels. It is only ever a proposal.

Conversations that differ in one thing show where each fixed text belongs. Between two calls stand the end of
one, a separator and the start of the next: the end is what a lone call ends with too, and so on.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from grammarc.syntax.json_schema.notations import (
    JSON,
    JSON_WITH_PYTHON_CONSTANTS,
    PYTHON,
    Arguments,
    Elements,
    Members,
)
from grammarc.tools.formats.layout import Layout
from grammarc.tools.formats.slots import ARGUMENTS, ID, INDEX, NAME, QUOTED_NAME, markers_in
from grammarc_runtime.sources.token_table import END_SPELLINGS
from grammarc_runtime.templates.markup import TAG, atoms, common_end, common_start
from grammarc_runtime.templates.template import (
    ANSWER,
    ANSWERED,
    IDS,
    KEYS,
    NAMES,
    NEXT_QUESTION,
    RESULT,
    VALUES,
    Template,
    calling,
)
from grammarc_runtime.templates.thinking import Thinking, thinking_of

LEARNED, PLAIN = "template", "plain"

_TWO_ARGUMENTS = dict(zip(KEYS, VALUES, strict=True))
_AS_JSON = re.compile(
    r"\s*".join(
        [r"\{", f'"{KEYS[0]}"', ":", f'"{VALUES[0]}"', ",", f'"{KEYS[1]}"', ":", f'"{VALUES[1]}"', r"\}"]
    )
)
_NUMBER = 73914


def plain_layout(template: Template) -> Layout:
    """Reasoning and content, with no calls."""
    thinking = thinking_of(template)
    before, _, after = template.probe(ANSWERED, NEXT_QUESTION).partition(ANSWER)
    _, last_ending = _split_at_ending(template.probe(ANSWERED).partition(ANSWER)[2])
    opening = _after_prompt(before, template, thinking)
    closing, ending = _split_at_ending(after.partition(RESULT)[0])
    if thinking and opening.strip():
        thinking = thinking._replace(closing=thinking.closing.removesuffix(opening) or thinking.closing)
    return Layout(
        name=PLAIN,
        call="",
        content=(opening.strip("\n"), closing.strip()),
        thinking=thinking,
        endings=tuple(dict.fromkeys((*TAG.findall(ending)[:1], *TAG.findall(last_ending)[:1]))),
        other_markers=markers_in(ending),
        # What follows the ending even where no other turn does.
        ignored=tuple(TAG.findall(common_start(ending, last_ending))[1:2]),
    )


def learned_layouts(template: Template) -> Iterator[Layout]:
    """If its calls have a common shape: a proposal for each notation that their values may be in."""
    plain = plain_layout(template)
    one, two = (template.probe(calling(*[_TWO_ARGUMENTS] * count)) for count in (1, 2))
    if (shape := _shape_of(one, template)) is None:
        return
    one, two = (_with_slots(_after_prompt(text, template, plain.thinking), shape) for text in (one, two))
    first_slot = re.search(f"[{NAME}{QUOTED_NAME}{ID}{INDEX}]", one)
    if first_slot is None or one.count(ARGUMENTS) != 1:
        return
    last_slot = max(map(one.rfind, (ARGUMENTS, ID, INDEX))) + 1
    before, core = one[: first_slot.start()], one[first_slot.start() : last_slot]
    after, ending = _split_at_ending(one[last_slot:], *plain.endings)
    start, end, separator = before, after, None
    if two.count(core) == 2:
        between = two.split(core)[1]
        end = common_start(between, after)
        start = common_end(between.removeprefix(end), before)
        separator = between.removeprefix(end).removesuffix(start)
    result = {"role": "tool", "tool_call_id": IDS[0], "name": NAMES[0], "content": RESULT}
    to_result = template.probe(calling(_TWO_ARGUMENTS), result).partition(RESULT)[0].rpartition(VALUES[1])[2]
    layout = replace(
        plain,
        name=LEARNED,
        opening=before.removesuffix(start),
        call=start + core + end,
        separator=separator,
        closing=after.removeprefix(end).rstrip(),
        endings=tuple(dict.fromkeys((*plain.endings, *TAG.findall(ending)[:1]))),
        other_markers=(*plain.other_markers, *TAG.findall(to_result)),
        id_form=template.id_form,
    )
    layout = replace(layout, preamble=_preamble(template, layout, shape))
    if _is_framed(layout, shape):
        notations = (JSON, JSON_WITH_PYTHON_CONSTANTS, PYTHON) if isinstance(shape, Elements) else (JSON,)
        yield from (replace(layout, arguments=replace(shape, notation=each)) for each in notations)


def _preamble(template: Template, layout: Layout, shape: Arguments) -> tuple[str, str] | None:
    written = _with_slots(template.probe(calling(_TWO_ARGUMENTS) | {"content": ANSWER}), shape)
    before, _, after = written.partition(ANSWER)
    joint, is_found, _ = after.partition((layout.opening + layout.call).partition(ARGUMENTS)[0].lstrip())
    if not layout.content[0].strip():
        return "", joint.strip() if is_found else ""
    opening = _after_prompt(before, template, layout.thinking)
    is_reasoning = layout.thinking and layout.thinking.is_open_after(before)
    return (opening, joint.strip()) if is_found and markers_in(opening) and not is_reasoning else None


def _is_framed(layout: Layout, shape: Arguments) -> bool:
    """Whether markers frame the calls and each raw value, so that no text can pass for markup."""
    head, _, tail = layout.call.replace(QUOTED_NAME, NAME).partition(ARGUMENTS)
    if NAME not in head or NAME in tail:
        return False
    if isinstance(shape, Elements):
        texts = (shape.opening, shape.closing.lstrip("\n"), tail.lstrip())
        if not (shape.before_value and all(text.startswith(markers_in(text)) for text in texts)):
            return False
    if layout.content[0].strip():
        return bool(markers_in(layout.content[0]))
    first = layout.first_text.lstrip()
    return first.startswith(markers_in(first)) or (first.startswith("{") and ":" in layout.unmarked_start)


def _shape_of(written: str, template: Template) -> Arguments | None:
    if _AS_JSON.search(written):
        return Members()
    found = re.search("(.*)".join((NAMES[0], KEYS[0], VALUES[0], KEYS[1], VALUES[1], "")), written, re.DOTALL)
    if not found or found[2] != found[4]:
        return None
    before, before_value, between, _, after = found.groups()
    opening = common_end(before, between).lstrip()
    closing = between.removesuffix(opening)
    # The two may have more in common, as `>` ends both `<function=f>` and `</parameter>`.
    if (tag := TAG.search(between)) and len(closing) < tag.end():
        closing = between[: len(between) - len(between[tag.end() :].lstrip())]
        opening = between.removeprefix(closing)
    other = re.search(f"{KEYS[0]}(.*?){_NUMBER}", template.probe(calling({KEYS[0]: _NUMBER})), re.DOTALL)
    if not other or not after.startswith(closing.rstrip()):
        return None
    return Elements(opening, before_value, closing, "" if other[1] == before_value else other[1])


def _with_slots(text: str, shape: Arguments) -> str:
    if isinstance(shape, Elements):
        elements = (shape.opening + key + shape.before_value + value for key, value in _TWO_ARGUMENTS.items())
        text = text.replace(shape.closing.join(elements) + shape.closing.rstrip(), ARGUMENTS)
        text = text.replace(ARGUMENTS + shape.closing.removeprefix(shape.closing.rstrip()), ARGUMENTS)
    text = re.sub("|".join(IDS), ID, re.sub("|".join(NAMES), NAME, _AS_JSON.sub(ARGUMENTS, text)))
    text = "".join(INDEX if atom in ("0", "1", "2") else atom for atom in atoms(text))
    return re.sub(rf'(?<=[{{:,])(\s*)"{NAME}"', rf"\1{QUOTED_NAME}", text)


def _after_prompt(text: str, template: Template, thinking: Thinking | None) -> str:
    """What the model would write of it, less any empty reasoning."""
    text = text.removeprefix(common_start(text, template.probe()))
    before, stop, after = text.partition(thinking.stop) if thinking else (text, "", "")
    return after if stop and thinking and before.strip() in ("", thinking.opening.strip()) else text


def _split_at_ending(text: str, *endings: str) -> tuple[str, str]:
    """What belongs to the reply, and the rest. If no tag is known to end a turn, the first does."""
    tags = list(TAG.finditer(text))
    known = (tag for tag in tags if tag[0] in END_SPELLINGS or tag[0] in endings or "END_OF_TURN" in tag[0])
    found = next(known, None if endings else next(iter(tags), None))
    return (text[: found.start()], text[found.start() :]) if found else (text if endings else "", "")
