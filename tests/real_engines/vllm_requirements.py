"""Prints what the installed vLLM requires, less its own torch and what only a GPU needs."""

import re
from importlib.metadata import requires

LEFT_OUT = re.compile(
    "torch|nvidia-|nvtx|PyNvVideoCodec|flashinfer|tilelang|fastsafetensors|instanttensor|quack-|tokenspeed-|humming-"
)
for requirement in requires("vllm"):
    if "extra ==" not in requirement and not LEFT_OUT.match(requirement):
        print(requirement)
