"""Lets vLLM's wheel, which has no CPU kernels, run on a CPU. Only the model and the sampler are replaced."""


def platform():
    return "vllm_stand_in.platforms.StandInPlatform"
