"""llguidance's dialect of Lark.

`words` cuts the text up, and `parser` reads it into `definitions`, with `regexes` and `directives` for the
regexes and the JSON within it. Those are a plain context-free grammar, in which a terminal may end anywhere.
`lexer` then narrows it to where llguidance ends one, by what `terminals` and `rivals` know.
"""

from grammarc.syntax.json_schema import GivenDocuments
from grammarc.syntax.llguidance.reader import read

__all__ = ["GivenDocuments", "read"]
