"""`grammarc generate`."""

from __future__ import annotations

import hashlib
import json
import math
import sys
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import numpy as np

from grammarc.cli.generate_explain import explain_as_html, explain_as_text, printable
from grammarc.cli.generate_many import answer_all, digest, read_lines
from grammarc.cli.generate_options import model_options, search_options
from grammarc.cli.messages import tell
from grammarc.cli.options import FILE, Reading, reading_options
from grammarc.cli.tools import Tooling, Triggers, tool_options
from grammarc.grammar import Grammar
from grammarc.inference import GrammarOptions, compiled_for
from grammarc.syntax import source_of, syntax_of
from grammarc_runtime.base.errors import ArgumentError
from grammarc_runtime.base.files import replacing
from grammarc_runtime.llama.model import Model, Prompt
from grammarc_runtime.search.backend import Tokens
from grammarc_runtime.search.options import Settings, checked_settings
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.running import Stream, check_streamable, plant_tree, run_search
from grammarc_runtime.search.trace import Trace

if TYPE_CHECKING:
    from grammarc.cli.generate_tools import ToolReplies
    from grammarc_runtime.masks.compiled import CompiledGrammar

_STANDARD_ERROR = Path("-")


@dataclass(frozen=True)
class Job:
    """All that depends on where the constraint comes from."""

    grammar: CompiledGrammar
    prompt_tokens: Callable[[Prompt], Tokens]
    replies: ToolReplies | None = None

    def fields_of(self, result: Result) -> dict[str, Any]:
        """A result as `--json` prints it."""
        return result_fields(result) | (
            {"message": self.replies.message(result.text)} if self.replies else {}
        )

    def text_of(self, result: Result) -> str:
        return (
            json.dumps(self.replies.message(result.text), ensure_ascii=False) if self.replies else result.text
        )


@click.command("generate")
@click.argument("path", metavar="[GRAMMAR|FILE.grc]", type=FILE, required=False)
@click.option("--prompt", metavar="TEXT", help="A user's message for the model's chat template.")
@click.option("--system", metavar="TEXT", help="A system message to put before it.")
@click.option("--raw", is_flag=True, help="Continue the prompt as it is, without the chat template.")
@click.option(
    "--input",
    "input_path",
    metavar="FILE.jsonl",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help='Many prompts, one a line: a JSON string, {"prompt": ...} or {"messages": [...]}.',
)
@click.option(
    "-o", "--output", metavar="FILE.jsonl", type=FILE, help="Where --input's results go. Resumes a run."
)
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list of results, with their scores.")
@click.option("--stream", is_flag=True, help="Print a greedy or sampled text as it is produced.")
@click.option(
    "--explain",
    metavar="[FILE.html]",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    is_flag=False,
    flag_value=str(_STANDARD_ERROR),
    help="Show the steps of the search on standard error, or write its tree as a page.",
)
@model_options
@search_options
@tool_options
@reading_options
def command(
    path: Path | None,
    prompt: str | None,
    system: str | None,
    raw: bool,
    input_path: Path | None,
    output: Path | None,
    as_json: bool,
    stream: bool,
    explain: Path | None,
    load_model: Callable[[], Model],
    search: dict[str, Any],
    tooling: Tooling | None,
    triggers: Triggers | None,
    reading: Reading,
) -> None:
    """Search a model for the sentences of a grammar that best answer a prompt.

    Every result is a whole sentence within --max-tokens. The search is greedy unless its options choose
    another. GRAMMAR is compiled once and cached. With --tools, no GRAMMAR is needed, and a result is an
    assistant's message as JSON.
    """
    # What is quick to check comes before the model, which is slow to load.
    _check_flags(
        {
            "--prompt": prompt is not None,
            "--input": input_path,
            "--output": output,
            "--system": system is not None,
            "--raw": raw,
            "--json": as_json,
            "--stream": stream,
            "--explain": explain,
        }
    )
    settings = checked_settings(search)
    if stream:
        check_streamable(settings)
    _check_destinations(explain, output)
    lines = None if input_path is None else read_lines(input_path)
    make_job = _tools_job(path, tooling, reading) if tooling else _grammar_job(path, triggers, reading)

    with load_model() as model:
        job = make_job(model)

        def tokens_of(given: str | list[Any]) -> Tokens:
            return job.prompt_tokens(given if raw else _messages(given, system))

        if lines is None:
            tokens = tokens_of(prompt or "")
            if stream:
                _print_stream(Stream(model.backend, job.grammar, tokens, settings), job)
            else:
                _print_results(_search(model, job, tokens, settings, explain), job, as_json)
            return

        settings = replace(settings, reuse_prefix=True)
        # A budget or a vocabulary that no prompt could work with stops the run, rather than each line.
        plant_tree(model.backend, job.grammar, (0,), settings)

        def answer(given: str | list[Any]) -> dict[str, Any]:
            results = run_search(model.backend, job.grammar, tokens_of(given), settings)
            return {"results": [job.fields_of(result) for result in results]}

        setup = (_fingerprint(job.grammar), model.path.name, model.path.stat().st_size, settings, raw, system)
        # Descriptions change the prompt, though not the grammar.
        run = digest(repr(setup) + (job.replies.definitions if job.replies else ""))
        if bad := answer_all(lines, str(input_path), output, run, answer):
            tell(f"{input_path}: skipped {bad:,} of {len(lines):,} lines; fix them and run again")
            sys.exit(1)


def _grammar_job(path: Path | None, triggers: Triggers | None, reading: Reading) -> Callable[[Model], Job]:
    """Check now what needs no model, and return how to do the rest."""
    from grammarc_runtime.masks.compiled import load

    if path is None:
        raise click.UsageError("give GRAMMAR, FILE.grc or --tools FILE.json")
    source: Path | Grammar | CompiledGrammar = path
    options: GrammarOptions = {"syntax": reading.syntax, "limits": reading.limits, **reading.options}
    if path.suffix.lower() == ".grc":
        if triggers:
            raise click.UsageError("--trigger has no effect on a compiled grammar; give it when compiling")
        source, options["limits"] = load(path, limits=reading.limits), None
    elif triggers:
        source, options = triggers.before(reading.read(path), reading.limits), {"limits": reading.limits}
    else:
        source_of(path)
        syntax_of(path, reading.syntax)

    def make_job(model: Model) -> Job:
        return Job(compiled_for(source, model.vocabulary, progress=True, **options), model.prompt_tokens)

    return make_job


def _tools_job(path: Path | None, tooling: Tooling, reading: Reading) -> Callable[[Model], Job]:
    from grammarc.cli.generate_tools import ToolReplies
    from grammarc_runtime.masks.compiled import load

    if path and path.suffix.lower() != ".grc":
        raise click.UsageError("--tools makes the grammar, so leave GRAMMAR out; see --response-schema")
    options = tooling.options(reading)
    saved = load(path, limits=reading.limits) if path else None

    def make_job(model: Model) -> Job:
        replies = ToolReplies(model, tooling.path, options, saved)
        return Job(replies.grammar, replies.prompt_tokens, replies)

    return make_job


def result_fields(result: Result) -> dict[str, Any]:
    """JSON has no infinity, so the log of a probability of zero is null."""
    fields = {name: value for name, value in asdict(result).items() if value is not None}
    return {name: None if value == -math.inf else value for name, value in fields.items()}


def _check_flags(given: Mapping[str, object]) -> None:
    if not given["--prompt"] and not given["--input"]:
        raise click.UsageError("give --prompt TEXT, or --input FILE.jsonl for many prompts")
    if given["--output"] and not given["--input"]:
        raise click.UsageError("-o is for the results of --input; redirect standard output instead")
    for first, second in (
        ("--prompt", "--input"),
        ("--system", "--raw"),
        ("--stream", "--json"),
        ("--stream", "--input"),
        ("--stream", "--explain"),
        ("--explain", "--input"),
    ):
        if given[first] and given[second]:
            raise click.UsageError(f"{first} and {second} do not go together; leave one out")


def _check_destinations(explain: Path | None, output: Path | None) -> None:
    # `--explain GRAMMAR` would otherwise overwrite the grammar.
    if explain and explain != _STANDARD_ERROR and explain.suffix.lower() not in (".html", ".htm"):
        raise click.UsageError(f"--explain takes a file that ends in .html, or nothing, not {explain}")
    for path in (explain, output):
        if path and not path.parent.is_dir():
            raise ArgumentError(f"{path}: there is no folder {path.parent}; create it, or choose another")


def _messages(given: str | list[Any], system: str | None) -> list[Any]:
    messages = [{"role": "user", "content": given}] if isinstance(given, str) else given
    if system is None or not messages or messages[0].get("role") == "system":
        return messages
    return [{"role": "system", "content": system}, *messages]


def _fingerprint(grammar: CompiledGrammar) -> str:
    """The automaton stands for the grammar's text, its imports and its options together."""
    parts = vars(grammar.contents.automaton).values()
    return hashlib.sha256(b"".join(np.asarray(part).tobytes() for part in parts)).hexdigest()


def _search(model: Model, job: Job, prompt: Tokens, settings: Settings, explain: Path | None) -> list[Result]:
    if explain is None:
        return run_search(model.backend, job.grammar, prompt, settings)
    trace = Trace()
    results = run_search(model.backend, job.grammar, prompt, settings, trace)
    if explain == _STANDARD_ERROR:
        tell(explain_as_text(trace.visits, model.vocabulary))
    else:
        with replacing(explain) as draft:
            draft.write_text(explain_as_html(trace.visits, model.vocabulary, prompt, results), "utf-8")
        tell(f"wrote {explain}")
    return results


def _print_results(results: list[Result], job: Job, as_json: bool) -> None:
    if as_json:
        print(json.dumps([job.fields_of(result) for result in results], ensure_ascii=False))
        return
    for result in results:
        score = f"{result.score:8.3f}  " if len(results) > 1 and sys.stdout.isatty() else ""
        print(score + _for_output(job.text_of(result)))
    _print_notes(results)


def _print_stream(stream: Stream, job: Job) -> None:
    if job.replies:
        for line in job.replies.delta_lines(stream):
            print(_for_output(line), flush=True)
    else:
        for piece in stream:
            print(_for_output(piece), end="", flush=True)
        print()
    _print_notes([stream.result] if stream.result else [])


def _print_notes(results: list[Result]) -> None:
    sys.stdout.flush()
    if cut := sum(not result.complete for result in results):
        tell(f"note: {'the text was' if len(results) == 1 else f'the last {cut} were'} cut off")
    if proofs := {result.proved for result in results} - {None}:
        tell("note: proved to be the best" if all(proofs) else "note: not proved; raise --max-nodes")


def _for_output(text: str) -> str:
    """A pipe gets the exact text, but a model must not send escape codes to a terminal."""
    return printable(text) if sys.stdout.isatty() else text
