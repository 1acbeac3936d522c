"""The vocabulary, and the flat tables that the compiler writes and the kernels read."""
