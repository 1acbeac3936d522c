"""Compiles rules whose terminals look beyond their own text into plain context-free rules.

A *lexeme* is a terminal that takes the one match which `re.match` finds. That, or a lookahead, puts a
condition on the text that follows it: a *guard*. `/a+/` takes every "a" there is, so its guard is "the rest
does not begin with a". Guards are regular and few, so each rule is copied for those that it can begin and
end with.
"""
