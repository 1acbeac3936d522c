"""Tool calls: a grammar for a model's whole reply, and the parser of that reply.

`definitions` reads the tools, and `detection` finds a template's format. A format lays out a reply from the
pieces that `parts` makes, and reads one into `messages`. `tool_calls` is the public face of both.
"""
