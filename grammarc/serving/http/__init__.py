"""`grammarc serve`: OpenAI's API over one model.

A request passes the `guard`, is checked against `requests`, and becomes a plan: a grammar, prompts and
settings. The one `runner` searches for its `choices`, and `shapes` spells what they write. `exchange` ties
those together.
"""
