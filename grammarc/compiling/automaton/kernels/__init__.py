"""The stages' work on single states and edges, in Numba. What concerns whole rules is in Python, above."""
