"""The formats that have a name. To add one, describe it here as its template writes it."""

from __future__ import annotations

from dataclasses import replace

from grammarc.syntax.json_schema.notations import (
    GEMMA,
    GLM_ELEMENTS,
    MINIMAX_ELEMENTS,
    PYTHON,
    QWEN_ELEMENTS,
    Members,
    dsml_elements,
)
from grammarc.tools.formats.base import Format
from grammarc.tools.formats.harmony import Harmony
from grammarc.tools.formats.harmony_xml import HarmonyXml
from grammarc.tools.formats.layout import Layout
from grammarc.tools.formats.slots import ARGUMENTS, ID, INDEX, NAME, QUOTED_NAME
from grammarc_runtime.templates.template import KIMI_IDS, MISTRAL_IDS
from grammarc_runtime.templates.thinking import GEMMA_THINKING, MISTRAL_THINKING

_CHATML_ENDINGS = ("<|im_end|>", "<|endoftext|>")
_RESPONSE_TAGS = ("<tool_response>", "</tool_response>")

HERMES = Layout(
    name="hermes",
    call=f'<tool_call>\n{{"name": {QUOTED_NAME}, "arguments": {ARGUMENTS}}}\n</tool_call>',
    separator="\n",
    endings=(*_CHATML_ENDINGS, "<|end_of_text|>"),
    other_markers=(*_RESPONSE_TAGS, "<|im_start|>", "<|start_of_role|>"),
    signs=("<tool_call>",),
    is_tolerant=False,
)
_QWEN3_CODER = Layout(
    name="qwen3-coder",
    call=f"<tool_call>\n<function={NAME}>\n{ARGUMENTS}</function>\n</tool_call>",
    arguments=QWEN_ELEMENTS,
    separator="\n",
    endings=_CHATML_ENDINGS,
    other_markers=(*_RESPONSE_TAGS, "<|im_start|>"),
    signs=("<tool_call>", "<function=", "<parameter="),
)
_LLAMA3 = Layout(
    name="llama3",
    call=f'{{"name": {QUOTED_NAME}, "parameters": {ARGUMENTS}}}',
    separator=None,
    thinking=None,
    endings=("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>"),
    other_markers=("<|start_header_id|>", "<|end_header_id|>"),
    ignored=("<|python_tag|>",),
)
_MISTRAL = Layout(
    name="mistral",
    call=f"[TOOL_CALLS]{NAME}[ARGS]{ARGUMENTS}",
    thinking=MISTRAL_THINKING,
    endings=("</s>",),
    other_markers=("[INST]", "[/INST]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]", "[SYSTEM_PROMPT]"),
    id_form=MISTRAL_IDS,
)
_DEEPSEEK_V3_1 = Layout(
    name="deepseek-v3.1",
    opening="<｜tool▁calls▁begin｜>",
    call=f"<｜tool▁call▁begin｜>{NAME}<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜>",
    closing="<｜tool▁calls▁end｜>",
    endings=("<｜end▁of▁sentence｜>",),
    other_markers=("<｜User｜>", "<｜Assistant｜>", "<｜tool▁output▁begin｜>"),
)
_DEEPSEEK_V3_2 = replace(
    _DEEPSEEK_V3_1,
    name="deepseek-v3.2",
    opening="\n\n<｜DSML｜function_calls>\n",
    call=f'<｜DSML｜invoke name="{NAME}">\n{ARGUMENTS}\n</｜DSML｜invoke>\n',
    arguments=dsml_elements("｜DSML｜parameter"),
    closing="</｜DSML｜function_calls>",
    other_markers=("<｜User｜>", "<｜Assistant｜>", "<function_results>"),
)

_ALL: tuple[Format, ...] = (
    # Where the signs decide, the first that fits is taken. So each comes before those with fewer signs.
    HarmonyXml(),
    Harmony(),
    _QWEN3_CODER,
    Layout(
        name="glm",
        call=f"<tool_call>{NAME}\n{ARGUMENTS}</tool_call>",
        arguments=GLM_ELEMENTS,
        separator="\n",
        endings=("<|observation|>", "<|user|>", "<|endoftext|>"),
        other_markers=(*_RESPONSE_TAGS, "<|assistant|>", "<|system|>"),
        signs=("<tool_call>", "<arg_key>"),
    ),
    HERMES,
    _LLAMA3,
    _MISTRAL,
    replace(_MISTRAL, name="mistral-small", call=f"[TOOL_CALLS]{NAME}[CALL_ID]{ID}[ARGS]{ARGUMENTS}"),
    replace(
        _MISTRAL,
        name="mistral-nemo",
        opening="[TOOL_CALLS][",
        call=f'{{"name": {QUOTED_NAME}, "arguments": {ARGUMENTS}, "id": "{ID}"}}',
        separator=", ",
        closing="]",
    ),
    replace(
        _DEEPSEEK_V3_1,
        name="deepseek-r1",
        call=f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{NAME}\n```json\n{ARGUMENTS}\n```<｜tool▁call▁end｜>",
        separator="\n",
    ),
    _DEEPSEEK_V3_1,
    _DEEPSEEK_V3_2,
    replace(
        _DEEPSEEK_V3_2,
        name="deepseek-v4",
        opening="\n\n<｜DSML｜tool_calls>\n",
        closing="</｜DSML｜tool_calls>",
        other_markers=("<｜User｜>", "<｜Assistant｜>", "<tool_result>"),
    ),
    Layout(
        name="kimi-k2",
        opening="<|tool_calls_section_begin|>",
        call=f"<|tool_call_begin|>functions.{NAME}:{INDEX}<|tool_call_argument_begin|>{ARGUMENTS}<|tool_call_end|>",
        closing="<|tool_calls_section_end|>",
        endings=("<|im_end|>",),
        other_markers=("<|im_system|>", "<|im_user|>", "<|im_assistant|>", "<|im_middle|>"),
        signs=("<|tool_call_begin|>", "<|tool_call_argument_begin|>"),
        id_form=KIMI_IDS,
    ),
    Layout(
        name="gemma4",
        call=f"<|tool_call>call:{NAME}{ARGUMENTS}<tool_call|>",
        arguments=Members(GEMMA),
        thinking=GEMMA_THINKING,
        endings=("<turn|>", "<|tool_response>", "<eos>"),
        other_markers=("<|turn>", "<tool_response|>"),
    ),
    Layout(
        name="minimax-m2",
        opening="<minimax:tool_call>\n",
        call=f'<invoke name="{NAME}">\n{ARGUMENTS}</invoke>\n',
        arguments=MINIMAX_ELEMENTS,
        closing="</minimax:tool_call>",
        endings=("[e~[",),
        other_markers=("]~b]",),
    ),
    Layout(
        name="lfm2",
        opening="<|tool_call_start|>[",
        call=NAME + ARGUMENTS,
        arguments=Members(PYTHON, as_keywords=True),
        separator=", ",
        closing="]<|tool_call_end|>",
        endings=_CHATML_ENDINGS,
        other_markers=("<|im_start|>", "<|tool_response_start|>"),
        signs=("<|tool_list_start|>",),
    ),
)
FORMATS = {each.name: each for each in _ALL}
