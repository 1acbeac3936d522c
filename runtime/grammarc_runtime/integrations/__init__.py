"""Logits processors for other libraries' decoding loops. Importing them imports neither library."""
