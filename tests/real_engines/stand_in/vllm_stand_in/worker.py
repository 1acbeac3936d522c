"""Runs the model with transformers, one request at a time.

A request's `vllm_xargs` may hold a `script`: the tokens that it is to begin with, where its masks allow them.
Drafts follow the script too. Past it they are the model's own guesses, made with no mask.
"""

from dataclasses import dataclass, field

import numpy as np
import torch
import transformers
from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase


@dataclass
class Sequence:
    tokens: list
    script: list
    temperature: float
    random: np.random.Generator
    cache: transformers.DynamicCache = field(default_factory=transformers.DynamicCache)
    cached: list = field(default_factory=list)


class StandInWorker(WorkerBase):
    def nothing(self, *_, **__):
        pass

    init_device = initialize_from_config = set_kv_cache_layout = reset_encoder_cache = nothing
    get_kv_connector_handshake_metadata = nothing

    def load_model(self, **_):
        self.model = transformers.AutoModelForCausalLM.from_pretrained(
            self.model_config.model, dtype="float32"
        )
        self.sequences = {}

    def get_kv_cache_layer_configs(self):
        return {}

    def get_supported_kv_cache_layouts(self):
        from vllm.v1.kv_cache_layout import KVCacheLayout

        return [layout.name for layout in KVCacheLayout]

    def compile_or_warm_up_model(self):
        return CompilationTimes(0.0, 0.0)

    def get_supported_tasks(self):
        return ("generate",)

    def execute_model(self, scheduled):
        for name in scheduled.finished_req_ids:
            self.sequences.pop(name, None)
        for new in scheduled.scheduled_new_reqs:
            params, prompt = new.sampling_params, list(new.prompt_token_ids)
            script = prompt + list((params.extra_args or {}).get("script", ()))
            random = np.random.default_rng(params.seed)
            self.sequences[new.req_id] = Sequence(prompt, script, params.temperature, random)
        self.scheduled = scheduled
        return None if scheduled.total_num_scheduled_tokens else ModelRunnerOutput(req_ids=[])

    def sample_tokens(self, grammar_output):
        masks = {}
        if grammar_output:
            names = grammar_output.structured_output_request_ids
            bits = np.unpackbits(grammar_output.grammar_bitmask.view(np.uint8), axis=1, bitorder="little")
            masks = dict(zip(names, np.split(bits, len(names)), strict=True))
        names, drafts = list(self.scheduled.num_scheduled_tokens), self.scheduled.scheduled_spec_decode_tokens
        sampled = [self.extend(self.sequences[name], drafts.get(name, []), masks.get(name)) for name in names]
        return ModelRunnerOutput(req_ids=names, sampled_token_ids=sampled)

    def take_draft_token_ids(self):
        names, drafts = list(self.scheduled.num_scheduled_tokens), []
        for sequence in map(self.sequences.get, names):
            draft = []
            for _ in range(self.speculative_config.num_speculative_tokens):
                draft.append(int(self.logits(sequence, sequence.tokens + draft).argmax()))
            drafts.append(draft)
        return DraftTokenIds(names, drafts)

    def extend(self, sequence, draft, masks):
        """A draft token stands only if it is the one that was sampled, under that position's mask."""
        start = len(sequence.tokens)
        for position, guess in enumerate([*draft, None]):
            logits = self.logits(sequence, sequence.tokens)
            logits += sequence.temperature * sequence.random.gumbel(size=logits.size)
            if masks is not None:
                logits[masks[position, : logits.size] == 0] = -np.inf
            sequence.tokens.append(int(logits.argmax()))
            if sequence.tokens[-1] != guess:
                break
        return sequence.tokens[start:]

    @torch.inference_mode()
    def logits(self, sequence, tokens):
        kept = min(len(sequence.cached), len(tokens) - 1)
        while sequence.cached[:kept] != tokens[:kept]:
            kept -= 1
        if surplus := len(sequence.cached) - kept:
            sequence.cache.crop(-surplus)
        output = self.model(torch.tensor([tokens[kept:]]), past_key_values=sequence.cache, logits_to_keep=1)
        sequence.cached = list(tokens)
        logits = output.logits[0, -1].double().numpy()
        logits[sequence.script[len(tokens) : len(tokens) + 1]] += 1000
        return logits
