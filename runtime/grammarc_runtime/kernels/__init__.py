"""Numba kernels. Importing any module here imports Numba, so import them late."""
