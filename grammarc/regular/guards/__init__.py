"""Compiles rules whose terminals look beyond their own text into plain context-free rules.

A terminal that takes its one `re.match`, or a lookahead, puts a condition on the text that follows it: a
*guard*. Guards are regular and few, so each rule is copied for the guards it can begin and end with.
"""
