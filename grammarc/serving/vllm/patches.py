"""All that leans on vLLM's private parts. Its list of back ends is closed, so there is no other way in."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any

from vllm.sampling_params import SamplingParams
from vllm.v1.structured_output import StructuredOutputManager, backend_xgrammar
from vllm.v1.structured_output.backend_types import StructuredOutputGrammar
from vllm.v1.structured_output.utils import grammar_is_likely_lark

from grammarc.serving.vllm.backend import Backend, Wish, log
from grammarc.serving.vllm.constraint import Constraint, Room
from grammarc.serving.vllm.settings import Settings
from grammarc_runtime.tokens.vocabulary import Vocabulary

_NAME = "grammarc"
_SYNTAX_BY_KIND = {
    "JSON": "json-schema",
    "JSON_OBJECT": "json-schema",
    "REGEX": "regex",
    "CHOICE": "choice",
    "GRAMMAR": "gbnf",
    "STRUCTURAL_TAG": "structural-tag",
}


def install() -> None:
    settings = Settings.from_environment()
    validate, start = SamplingParams._validate_structured_outputs, StructuredOutputManager.__init__

    def validate_without_reading(params: Any, model_config: Any, config: Any, tokenizer: Any) -> None:
        """Keeps vLLM's general checks. The grammar is read in a worker, where it can stall nobody."""
        validate(params, model_config, config and SimpleNamespace(backend="xgrammar"), tokenizer)

    def start_with_backend(manager: Any, vllm_config: Any) -> None:
        start(manager, vllm_config)
        if not vllm_config.model_config.skip_tokenizer_init:
            width = vllm_config.model_config.get_vocab_size()
            manager.backends[_NAME] = Backend(Vocabulary.load(manager.tokenizer), width, settings)
            # Our masks are made under the GIL, so sharing a batch out among threads would only add waits.
            manager.fill_bitmask_parallel_batch_size = vllm_config.scheduler_config.max_num_seqs
            log.info("grammarc is the back end for all structured outputs")

    backend_xgrammar.validate_xgrammar_grammar = lambda params: None
    SamplingParams._validate_structured_outputs = validate_without_reading
    StructuredOutputManager.__init__ = start_with_backend
    StructuredOutputManager.grammar_init = _order_grammar
    StructuredOutputGrammar.register(Constraint)


def _order_grammar(manager: Any, request: Any) -> None:
    """vLLM's own would wait for the compile in a small pool of threads, with later requests behind it."""
    if request.structured_output_request is not None:
        promised = manager.backends[_NAME].submit(_wish_of(request, manager.vllm_config))
        if not manager._use_async_grammar_compilation:
            promised.exception()  # Several schedulers are kept in step, so none may find it unready.
        request.structured_output_request.grammar = promised


def _wish_of(request: Any, config: Any) -> Wish:
    params, asked = request.sampling_params, request.structured_output_request.params
    kind, text = request.structured_output_request.structured_output_key
    is_lark = kind.name == "GRAMMAR" and grammar_is_likely_lark(text)
    room = min(request.max_tokens, config.model_config.max_model_len - request.num_prompt_tokens)
    return Wish(
        syntax="llguidance" if is_lark else _SYNTAX_BY_KIND[kind.name],
        text='{"type": "object"}' if kind.name == "JSON_OBJECT" else text,
        end_tokens=tuple(sorted(params.all_stop_token_ids)),
        room=Room(room, request.output_token_ids.__len__),
        finish=(params.extra_args or {}).get("grammarc_finish"),
        ignores_end=params.ignore_eos,
        compact=asked.disable_any_whitespace or config.structured_outputs_config.disable_any_whitespace,
        whitespace_pattern=asked.whitespace_pattern,
    )
