"""Shows a search: as text, step by step, or as one HTML page that holds its whole tree."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from html import escape
from itertools import groupby

from grammarc_runtime.base.display import printable
from grammarc_runtime.search.backend import Tokens
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.trace import Visit
from grammarc_runtime.tokens.vocabulary import Vocabulary

_SHOWN_CHARACTERS = 40
# A smaller share is not worth the reader's attention.
_NOTABLE = 0.005
_FORCED = ", <b>forced</b>: with a larger max_tokens the search would have gone another way"

_PAGE = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>grammarc search</title>
<style>
:root {{ color-scheme: light dark; }}
body {{ font: 15px/1.5 system-ui, sans-serif; max-width: 64rem; margin: 2rem auto; padding: 0 1rem; }}
pre, code {{ white-space: pre-wrap; overflow-wrap: anywhere; }}
pre {{ background: #8882; padding: .5rem; margin: .25rem 0; }}
.tree {{ overflow-x: auto; }}
.tree > div {{ min-width: 46rem; }}
.row {{ display: grid; grid-template-columns: minmax(0, 1fr) 2.5rem 4.5rem 9rem 14rem; gap: .75rem;
  align-items: center; border-bottom: 1px solid #8883; font-variant-numeric: tabular-nums; }}
.row > :nth-child(2), .row > :nth-child(3), .row > :nth-child(4) {{ text-align: right; }}
meter {{ float: left; width: 4.5rem; height: 1.5em; }}
.result {{ background: #2a82; }}
.head {{ font-weight: 600; }}
details {{ margin-left: .5rem; padding-left: .75rem; border-left: 2px solid #8886; }}
summary {{ cursor: pointer; opacity: .75; }}
</style>
</head>
<body>
<h1>grammarc search</h1>
<h2>Prompt</h2>
<pre>{prompt}</pre>
<h2>Results</h2>
<ol>{results}</ol>
<h2>Tree</h2>
<p>Each row adds one token. The rows at the left edge lead to result 1. An indented branch begins with another
token in place of the one that it hangs under.</p>
<p><em>Logprob</em> is that of the whole text so far. A result's score also counts the probability of stopping
there and any length penalty, as the options ask. <em>Removed</em> is the share of the model's probability for
the next token that the grammar forbade, and <em>wanted</em> is the model's first choice where that was
forbidden.</p>
<div class="tree"><div>
<div class="row head"><span>Token</span><span>Step</span><span>Logprob</span><span>Removed</span>
<span>Notes</span></div>
{tree}
</div></div>
</body>
</html>
"""


def explain_as_text(visits: Sequence[Visit], vocabulary: Vocabulary) -> str:
    lines = ["step   logprob  removed  text so far"]
    for step, group in groupby(visits, key=lambda visit: visit.step):
        for place, visit in enumerate(group):
            text = vocabulary.decode(visit.tokens)
            shown = ("..." if len(text) > _SHOWN_CHARACTERS else "") + repr(text[-_SHOWN_CHARACTERS:])
            notes = _notes(visit, vocabulary)
            lines.append(
                f"{'' if place else step:>4} {visit.logprob:9.3f} {visit.removed_by_grammar:8.1%}  {shown}"
                + (f"  ({notes})" if notes else "")
            )
    return "\n".join(lines)


def explain_as_html(
    visits: Sequence[Visit], vocabulary: Vocabulary, prompt: Tokens, results: Sequence[Result]
) -> str:
    listed = (
        f"<li>score {result.score:.3f}, probability {result.probability:.1%}"
        f"{'' if result.complete else ', cut off'}{_FORCED if result.forced else ''}"
        f"<pre>{_visible(result.text)}</pre></li>"
        for result in results
    )
    return _PAGE.format(
        prompt=_visible(vocabulary.decode(prompt)),
        results="".join(listed),
        tree="\n".join(_HtmlTree(visits, vocabulary, results).branch(())),
    )


def _visible(text: str) -> str:
    return escape(printable(text))


def _notes(visit: Visit, vocabulary: Vocabulary) -> str:
    notes = []
    if not visit.favourite_allowed:
        notes.append(f"wanted {_token_text(visit.favourite, vocabulary)}, {visit.favourite_probability:.0%}")
    if visit.removed_by_budget >= _NOTABLE:
        notes.append(f"max_tokens removed {visit.removed_by_budget:.0%} more")
    return "; ".join(notes)


def _token_text(token: int, vocabulary: Vocabulary) -> str:
    piece = vocabulary.token_bytes(token)
    try:
        return repr(piece.decode() or vocabulary.decode([token]) or f"<[{token}]>")
    except UnicodeDecodeError:
        return repr(piece)


class _HtmlTree:
    def __init__(self, visits: Sequence[Visit], vocabulary: Vocabulary, results: Sequence[Result]) -> None:
        self._vocabulary = vocabulary
        self._visits = {visit.tokens: visit for visit in reversed(visits)}
        self._ranks = {tuple(r.tokens): rank for rank, r in reversed(list(enumerate(results, 1)))}
        self._best = tuple(results[0].tokens)
        self._children: dict[Tokens, list[Tokens]] = defaultdict(list)
        self._sizes: Counter[Tokens] = Counter()
        for node in sorted(self._visits.keys() | self._ranks.keys(), key=lambda node: (-len(node), node)):
            self._sizes[node] += 1
            if node:
                self._sizes[node[:-1]] += self._sizes[node]
                self._children[node[:-1]].append(node)

    def branch(self, node: Tokens) -> Iterator[str]:
        """The best result, and elsewhere the largest child, stays in line, so nesting is logarithmic."""
        yield self._row(node)
        while self._children[node]:
            node, *others = sorted(
                self._children[node],
                key=lambda child: (child != self._best[: len(child)], -self._sizes[child]),
            )
            yield self._row(node)
            for other in others:
                holds_result = any(result[: len(other)] == other for result in self._ranks)
                label = f"or <code>{escape(_token_text(other[-1], self._vocabulary))}</code>"
                yield f"<details{' open' if holds_result else ''}><summary>{label}</summary>"
                yield from self.branch(other)
                yield "</details>"

    def _row(self, node: Tokens) -> str:
        token = f"<code>{escape(_token_text(node[-1], self._vocabulary))}</code>" if node else "the prompt"
        cells = [token + (f" <b>result {self._ranks[node]}</b>" if node in self._ranks else "")]
        if visit := self._visits.get(node):
            removed = visit.removed_by_grammar
            cells += [
                str(visit.step),
                f"{visit.logprob:.3f}",
                f'<meter value="{removed:.3f}" low="0.5" high="0.9" optimum="0"></meter> {removed:.1%}',
                escape(_notes(visit, self._vocabulary)),
            ]
        spans = "".join(f"<span>{cell}</span>" for cell in cells)
        return f'<div class="row{" result" if node in self._ranks else ""}">{spans}</div>'
