"""The wire formats of tool calls.

Most are a `Layout`: a record of fixed texts, from which come a grammar (`layout_grammar`) and a reader
(`reading`, `calls` and `values`). `families` lists those with a name, and `learning` reads one off a
template. The two Harmony formats, whose replies are several messages, are code of their own.
"""
