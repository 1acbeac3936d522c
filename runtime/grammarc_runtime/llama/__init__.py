"""Runs models through llama-cpp-python. The package is imported only when a model is loaded or wrapped."""
