"""Where the classes and functions that saved pickles name are now."""

from grammarc_runtime.old_pickles import moved

moved("grammarc.compiler", "grammarc", "compile")
moved(
    "grammarc.expressions",
    "grammarc.grammar.expressions",
    *("Characters", "Choice", "Graph", "Repeat", "Sequence", "Text", "Token"),
    Reference="RuleReference",
)
moved("grammarc.lazy_grammar", "grammarc", "lazy")
moved("grammarc.source", "grammarc.grammar.source", "Source")
moved("grammarc.tools.conversation", "grammarc", "chat")
moved("grammarc.tools.formats.hermes", "grammarc.tools.old_states", "Hermes", "_Call", _Reader="HermesReader")
