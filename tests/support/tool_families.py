"""Each family of models as its own small chat template writes it. Nothing here comes from grammarc."""

import json
from functools import cache
from typing import NamedTuple

import jinja2

MACROS = (
    "{% macro raw(v) %}{{ v if v is string else v | tojson }}{% endmacro %}"
    "{% macro key(k) %}{% set odd = k | select('in', ':,{}[]<') | list %}"
    "{{ '<|\"|>' + k + '<|\"|>' if odd else k }}{% endmacro %}"
    '{% macro fenced(v) %}{% if v is string %}<|"|>{{ v }}<|"|>{% elif v is mapping %}'
    "{{ '{' }}{% for k, x in v.items() %}{{ key(k) }}:{{ fenced(x) }}{{ ',' if not loop.last }}{% endfor %}}"
    "{% elif v is sequence %}[{% for x in v %}{{ fenced(x) }}{{ ',' if not loop.last }}{% endfor %}]"
    "{% else %}{{ v | tojson }}{% endif %}{% endmacro %}"
)
THINK = ("<think>\n", "\n</think>\n\n")


class Family(NamedTuple):
    """`call` is a template over `name`, `arguments`, `id` and `index`."""

    call: str
    ending: str
    tags: str
    around: tuple = ("", "", "")
    """Before the calls, between two, and after them. None between two if it has only one."""
    thinking: tuple | None = THINK

    @property
    def markers(self):
        thinking = [text.split()[0].removesuffix("thought") for text in self.thinking or ()]
        return [*self.tags.split("  "), self.ending, *thinking]

    @property
    def is_parallel(self):
        return self.around[1] is not None

    def calls_template(self, calls):
        before, between, after = (json.dumps(text or "", ensure_ascii=False) for text in self.around)
        return (
            f"{{% if {calls} %}}{{{{ {before} }}}}{{% for call in {calls} %}}"
            "{% set name, arguments = call.function.name, call.function.arguments %}"
            f"{{% set id, index = call.id, loop.index0 %}}{{{{ {between} if index }}}}{self.call}"
            f"{{% endfor %}}{{{{ {after} }}}}{{% endif %}}"
        )

    @property
    def template(self):
        opening, closing = (json.dumps(text) for text in self.thinking or ("", ""))
        only_one = "{{ raise_exception('one call') if m.tool_calls and m.tool_calls[1] }}"
        thought = f"{{{{ {opening} + m.reasoning_content + {closing} if m.reasoning_content }}}}"
        return (
            MACROS + "{{ tools | tojson if tools }}{% for m in messages %}{{ m.role }}:\n"
            f"{only_one * (not self.is_parallel)}{thought * bool(self.thinking)}"
            "{{ m.content if m.content and (m.tool_calls is undefined or " + str(self.is_parallel) + ") }}"
            f"{self.calls_template('m.tool_calls')}{self.ending}{{% endfor %}}"
            "{% if add_generation_prompt %}assistant:\n{% endif %}"
        )

    def reply(self, calls, reasoning=None, answer=None):
        given = [
            {"id": f"abcdefgh{index}", "function": {"name": name, "arguments": arguments}}
            for index, (name, arguments) in enumerate(calls)
        ]
        thought = "" if reasoning is None or not self.thinking else reasoning.join(self.thinking)
        return thought + (answer or "") + _compiled(MACROS + self.calls_template("calls")).render(calls=given)


@cache
def _compiled(source):
    environment = jinja2.Environment()
    environment.filters["tojson"] = lambda value: json.dumps(value, ensure_ascii=False)
    return environment.from_string(source)


def each_argument(text):
    return "{% for k, v in arguments.items() %}" + text.replace("\n", "{{ '\\n' }}") + "{% endfor %}"


def dsml(block):
    element = '<｜DSML｜parameter name="{{ k }}" string="{{ (v is string) | tojson }}">{{ raw(v) }}'
    return Family(
        '<｜DSML｜invoke name="{{ name }}">\n'
        + each_argument(element + "</｜DSML｜parameter>\n")
        + "</｜DSML｜invoke>",
        DEEPSEEK_END,
        f"<｜DSML｜{block}>  </｜DSML｜{block}>  </｜DSML｜invoke>  </｜DSML｜parameter>  <｜User｜>",
        (f"\n\n<｜DSML｜{block}>\n", "\n", f"\n</｜DSML｜{block}>"),
    )


JSON_CALL = '{"name": {{ name | tojson }}, "arguments": {{ arguments | tojson }}'
ARGUMENTS = "{{ arguments | tojson }}"
MISTRAL_THINKING = ("[THINK]", "[/THINK]")
DEEPSEEK_END = "<｜end▁of▁sentence｜>"
DEEPSEEK_TAGS = (
    "<｜tool▁calls▁begin｜>  <｜tool▁call▁begin｜>  <｜tool▁sep｜>  <｜tool▁call▁end｜>  <｜User｜>"
)
CALL_TAGS = "<tool_call>  </tool_call>  <tool_response>  </tool_response>"

FAMILIES = {
    "hermes": Family(
        f"<tool_call>\n{JSON_CALL}}}\n</tool_call>",
        "<|im_end|>",
        f"{CALL_TAGS}  <|im_start|>  <|endoftext|>  <|end_of_text|>",
        ("", "\n", ""),
    ),
    "qwen3-coder": Family(
        "<tool_call>\n<function={{ name }}>\n"
        + each_argument("<parameter={{ k }}>\n{{ v if v is not iterable else raw(v) }}\n</parameter>\n")
        + "</function>\n</tool_call>",
        "<|im_end|>",
        f"{CALL_TAGS}  <function=  </function>  <parameter=  </parameter>  <|im_start|>",
        ("", "\n", ""),
    ),
    "glm": Family(
        "<tool_call>{{ name }}"
        + each_argument("<arg_key>{{ k }}</arg_key><arg_value>{{ raw(v) }}</arg_value>")
        + "</tool_call>",
        "<|user|>",
        f"{CALL_TAGS}  <arg_key>  </arg_key>  <arg_value>  </arg_value>  <|observation|>  <|assistant|>",
    ),
    "llama3": Family(
        JSON_CALL.replace('"arguments"', '"parameters"') + "}",
        "<|eot_id|>",
        "<|start_header_id|>  <|python_tag|>  <|eom_id|>",
        ("", None, ""),
        None,
    ),
    "mistral": Family(
        "[TOOL_CALLS]{{ name }}[ARGS]" + ARGUMENTS,
        "</s>",
        "[TOOL_CALLS]  [ARGS]  [INST]",
        thinking=MISTRAL_THINKING,
    ),
    "mistral-small": Family(
        "{{ raise_exception('id') if id | length != 9 }}[TOOL_CALLS]{{ name }}[CALL_ID]{{ id }}[ARGS]"
        + ARGUMENTS,
        "</s>",
        "[TOOL_CALLS]  [CALL_ID]  [ARGS]  [INST]",
        thinking=MISTRAL_THINKING,
    ),
    "mistral-nemo": Family(
        "{{ raise_exception('id') if id | length != 9 }}" + JSON_CALL + ', "id": "{{ id }}"}',
        "</s>",
        "[TOOL_CALLS]  [TOOL_RESULTS]",
        ("[TOOL_CALLS][", ", ", "]"),
        MISTRAL_THINKING,
    ),
    "deepseek-r1": Family(
        f"<｜tool▁call▁begin｜>function<｜tool▁sep｜>{{{{ name }}}}\n```json\n{ARGUMENTS}\n```"
        "<｜tool▁call▁end｜>",
        DEEPSEEK_END,
        DEEPSEEK_TAGS,
        ("<｜tool▁calls▁begin｜>", "\n", "<｜tool▁calls▁end｜>"),
    ),
    "deepseek-v3.1": Family(
        f"<｜tool▁call▁begin｜>{{{{ name }}}}<｜tool▁sep｜>{ARGUMENTS}<｜tool▁call▁end｜>",
        DEEPSEEK_END,
        DEEPSEEK_TAGS,
        ("<｜tool▁calls▁begin｜>", "", "<｜tool▁calls▁end｜>"),
    ),
    "deepseek-v3.2": dsml("function_calls"),
    "deepseek-v4": dsml("tool_calls"),
    "kimi-k2": Family(
        "<|tool_call_begin|>functions.{{ name }}:{{ index }}<|tool_call_argument_begin|>"
        f"{ARGUMENTS}<|tool_call_end|>",
        "<|im_end|>",
        "<|tool_calls_section_begin|>  <|tool_call_begin|>  <|tool_call_argument_begin|>  <|tool_call_end|>",
        ("<|tool_calls_section_begin|>", "", "<|tool_calls_section_end|>"),
    ),
    "gemma4": Family(
        "<|tool_call>call:{{ name }}{{ fenced(arguments) }}<tool_call|>",
        "<turn|>",
        '<|tool_call>  <tool_call|>  <|"|>  <|tool_response>  <|turn>',
        thinking=("<|channel>thought\n", "\n<channel|>"),
    ),
    "minimax-m2": Family(
        '<invoke name="{{ name }}">\n'
        + each_argument('<parameter name="{{ k }}">{{ raw(v) }}</parameter>\n')
        + "</invoke>",
        "[e~[",
        "<minimax:tool_call>  </minimax:tool_call>  <invoke name=  </invoke>  </parameter>  ]~b]",
        ("<minimax:tool_call>\n", "\n", "\n</minimax:tool_call>"),
    ),
    "lfm2": Family(
        "{{ name }}("
        + each_argument(
            "{{ k if not (k | select('in', '=\"()') | list) else k | tojson }}="
            "{{ ([v] | string)[1:-1] }}{{ ', ' if not loop.last }}"
        )
        + ")",
        "<|im_end|>",
        "<|tool_call_start|>  <|tool_call_end|>  <|im_start|>",
        ("<|tool_call_start|>[", ", ", "]<|tool_call_end|>"),
    ),
}

# Formats that have no name, one for each shape and for each oddity that can be read off a template.
NEW_FAMILIES = {
    "json in a list": Family(
        '{"tool": {{ name | tojson }}, "n": "{{ index }}", "input": ' + ARGUMENTS + "}",
        "<over>",
        "<acts>  </acts>",
        ("<acts>[", ",\n", "]</acts>"),
        ("<mull>", "</mull>"),
    ),
    "name as the key": Family("<do>{ {{- name | tojson }}: " + ARGUMENTS + "}</do>", "<over>", "<do>  </do>"),
    "json alone": Family(
        '{"use": {{ name | tojson }}, "with": ' + ARGUMENTS + "}", "<over>", "<over>", ("", None, ""), None
    ),
    "tagged name": Family(
        "[RUN]{{ id }}[AS]{{ name }}[WITH]" + ARGUMENTS + "[DONE]", "<over>", "[RUN]  [AS]  [WITH]  [DONE]"
    ),
    "tagged arguments": Family(
        '<use tool="{{ name }}">\n' + each_argument("<arg={{ k }}>\n{{ raw(v) }}\n</arg>\n") + "</use>",
        "<over>",
        "<use tool=  </use>  <arg=  </arg>  <uses>",
        ("<uses>\n", "\n", "\n</uses>"),
    ),
    "python values": Family(
        "<use>{{ name }}" + each_argument("<k>{{ k }}</k><v>{{ v }}</v>") + "</use>",
        "<over>",
        "<use>  </use>  <k>  </k>  <v>  </v>",
    ),
}
