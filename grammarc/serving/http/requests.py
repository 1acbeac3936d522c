"""The bodies that the server takes. A field that is not here is refused, unless it is null."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

_Text = Annotated[str, Field(min_length=1)]
_Penalty = Annotated[float, Field(ge=-2, le=2)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Count = Annotated[int, Field(ge=1)]
_TokenIds = Annotated[list[Annotated[int, Field(ge=0)]], Field(min_length=1)]
_TopCount = Annotated[int, Field(ge=0, le=20)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """Clients write null for a field that they leave out."""
        is_object = isinstance(given, dict)
        return {name: value for name, value in given.items() if value is not None} if is_object else given


class TextPart(BaseModel):
    type: Literal["text", "refusal"]
    text: str | None = None
    refusal: str | None = None


class Message(BaseModel):
    """Any other keys go to the chat template."""

    model_config = ConfigDict(extra="allow", strict=True)
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[TextPart] | None = None
    name: str | None = None
    tool_call_id: str | None = None
    tool_calls: list[dict[str, Any]] | None = None
    audio: None = None


class NamedSchema(_Part):
    name: str | None = None
    description: str | None = None
    value: dict[str, Any] | bool = Field(alias="schema")
    strict: bool = False


class ResponseFormat(_Part):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None

    @model_validator(mode="after")
    def _has_schema_for_its_type(self) -> ResponseFormat:
        if (self.type == "json_schema") != (self.json_schema is not None):
            raise ValueError('json_schema goes with the type "json_schema", and with no other')
        return self


class StreamOptions(_Part):
    include_usage: bool = False
    include_obfuscation: bool = False


class AnyRequest(_Part):
    model: str | None = None
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    n: _Count = 1
    seed: int | None = None
    stop: _Text | Annotated[list[_Text], Field(max_length=16)] = []
    max_tokens: _Count | None = None
    max_completion_tokens: _Count | None = None
    temperature: Annotated[float, Field(ge=0, le=2)] | None = None
    top_p: _Share | None = None
    presence_penalty: _Penalty | None = None
    frequency_penalty: _Penalty | None = None
    logit_bias: dict[str, Annotated[float, Field(ge=-100, le=100)]] | None = None
    response_format: ResponseFormat = ResponseFormat(type="text")

    # Our own.
    grammar: str | None = None
    syntax: str | None = None
    grammar_name: str | None = None
    beams: _Count | None = None
    particles: _Count | None = None
    max_reasoning_tokens: Annotated[int, Field(ge=0)] | None = None
    top_k: Annotated[int, Field(ge=0)] | None = None
    min_p: _Share | None = None
    repetition_penalty: Annotated[float, Field(gt=0)] | None = None
    length_penalty: float | None = None

    # These change no answer.
    user: str | None = None
    metadata: dict[str, Any] | None = None
    store: bool = False
    service_tier: str | None = None
    safety_identifier: str | None = None
    prompt_cache_key: str | None = None
    prompt_cache_retention: str | None = None


class ChatRequest(AnyRequest):
    messages: Annotated[list[Message], Field(min_length=1)]
    tools: list[dict[str, Any]] = []
    tool_choice: Literal["auto", "required", "none"] | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True
    logprobs: bool = False
    top_logprobs: _TopCount | None = None
    modalities: list[Literal["text"]] = []
    reasoning_effort: Literal["none"] | None = None


class CompletionRequest(AnyRequest):
    prompt: str | _TokenIds | Annotated[list[str] | list[_TokenIds], Field(min_length=1)]
    logprobs: _TopCount | None = None
    echo: Literal[False] = False
    best_of: Literal[1] = 1
    suffix: Literal[""] = ""
