"""`grammarc generate`."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Mapping
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from grammarc.cli.generate_options import model_options, search_options
from grammarc.cli.messages import tell
from grammarc.cli.options import FILE, Reading, reading_options
from grammarc.cli.tools import Tooling, Triggers, tool_options
from grammarc.grammar import Grammar
from grammarc.inference import GrammarOptions, compiled_for, with_validation
from grammarc.inference.answering import Answer, Answerer, PosedPrompt
from grammarc.inference.forced_advice import ForcedAdvisor
from grammarc.syntax import source_of, syntax_of
from grammarc.syntax.python_types.names import TypeName, type_or_file
from grammarc_runtime.base.display import printable
from grammarc_runtime.base.errors import ArgumentError, GrammarcError, Location
from grammarc_runtime.base.files import replacing
from grammarc_runtime.base.progress import progress_bar
from grammarc_runtime.llama.model import Model
from grammarc_runtime.search.explanation import explain_as_html, explain_as_text
from grammarc_runtime.search.many import DEFAULT_PARALLEL
from grammarc_runtime.search.options import checked_settings
from grammarc_runtime.search.prompt_file import PromptLine, read_prompt_lines
from grammarc_runtime.search.reasoning import Start, tokens_of
from grammarc_runtime.search.result_file import open_results
from grammarc_runtime.search.results import Result
from grammarc_runtime.search.running import Stream, check_streamable, run_search
from grammarc_runtime.search.trace import Trace

if TYPE_CHECKING:
    from grammarc.inference.tool_replies import ToolReplies
    from grammarc_runtime.masks.compiled import CompiledGrammar

_STANDARD_ERROR = Path("-")


class _GenerateCommand(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`--parallel` with a number is about prompts, and without one about tool calls."""
        words = list(args)
        for place, (word, following) in enumerate(pairwise([*args, ""])):
            if word.startswith("--parallel=") or (word == "--parallel" and following.isdecimal()):
                words[place] = word.replace("--parallel", "--parallel-prompts")
        return super().parse_args(ctx, words)


@click.command("generate", cls=_GenerateCommand)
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
@click.option("--force-resume", is_flag=True, help="Keep the results in -o, whatever setup they record.")
@click.option(
    "--parallel-prompts",
    metavar="N",
    type=click.IntRange(min=1),
    help=f"Prompts of --input to search at once; also written --parallel N. [default: {DEFAULT_PARALLEL}]",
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
    force_resume: bool,
    parallel_prompts: int | None,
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

    Every result is a whole sentence within --max-tokens, and a warning says if that forced its ending. The
    search is greedy unless its options choose another.
    GRAMMAR is compiled once and cached. With --tools, no GRAMMAR is needed, and a result is an
    assistant's message as JSON.
    """
    # What is quick to check comes before the model, which is slow to load.
    _check_flags(
        {
            "--prompt": prompt is not None,
            "--input": input_path,
            "--output": output,
            "--force-resume": force_resume,
            "--parallel N": parallel_prompts,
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
    lines = None if input_path is None else read_prompt_lines(input_path)
    if tooling:
        make_replies = _replies_maker(path, tooling, reading, settings.max_reasoning_tokens)
    else:
        make_grammar = _grammar_maker(path, triggers, reading)
        if path and not triggers:
            settings = with_validation(settings, type_or_file(path), as_json=True)

    with load_model() as model:
        replies = make_replies(model) if tooling else None
        grammar = replies.grammar if replies else make_grammar(model)
        answerer = Answerer(model, grammar, settings, raw, system, replies)
        # Only a plain grammar's source can tell which rule stayed open.
        source = path if path and not (tooling or triggers or path.suffix.lower() == ".grc") else None
        advisor = ForcedAdvisor(answerer, partial(reading.read_quietly, source) if source else None)
        if lines is not None:
            many, parallel = answerer.for_many_prompts(), parallel_prompts or DEFAULT_PARALLEL
            _write_answers(many, lines, parallel, str(input_path), output, force_resume, advisor)
            return
        posed = answerer.pose(prompt or "")
        if stream:
            results = _print_stream(Stream(model.scheduler, grammar, posed.prompt, settings), posed)
        else:
            results = _search(answerer, posed.prompt, explain)
            _print_results(results, posed, as_json)
        sys.stdout.flush()
        if not as_json:
            _print_notes(results)
        if warning := advisor.warning(Answer(posed, results)):
            tell(f"warning: {warning}")


def _grammar_maker(
    path: Path | None, triggers: Triggers | None, reading: Reading
) -> Callable[[Model], CompiledGrammar]:
    """Check now what needs no model, and return how to do the rest."""
    from grammarc_runtime.masks.compiled import load

    if path is None:
        raise click.UsageError("give GRAMMAR, FILE.grc or --tools FILE.json")
    source: Path | TypeName | Grammar | CompiledGrammar = type_or_file(path)
    options: GrammarOptions = {"syntax": reading.syntax, "limits": reading.limits, **reading.options}
    if path.suffix.lower() == ".grc":
        if triggers:
            raise click.UsageError("--trigger has no effect on a compiled grammar; give it when compiling")
        source, options["limits"] = load(path, limits=reading.limits), None
    elif triggers:
        source, options = triggers.before(reading.read(path), reading.limits), {"limits": reading.limits}
    else:
        source_of(source)
        syntax_of(source, reading.syntax)
    return lambda model: compiled_for(source, model.vocabulary, progress=True, **options)


def _replies_maker(
    path: Path | None, tooling: Tooling, reading: Reading, max_reasoning_tokens: int | None
) -> Callable[[Model], ToolReplies]:
    from grammarc.inference.tool_replies import ToolReplies
    from grammarc_runtime.masks.compiled import load

    if path and path.suffix.lower() != ".grc":
        raise click.UsageError("--tools makes the grammar, so leave GRAMMAR out; see --response-schema")
    options = tooling.options(reading)
    saved = load(path, limits=reading.limits) if path else None
    return lambda model: ToolReplies(model, tooling.path, options, saved, max_reasoning_tokens)


def _check_flags(given: Mapping[str, object]) -> None:
    if not given["--prompt"] and not given["--input"]:
        raise click.UsageError("give --prompt TEXT, or --input FILE.jsonl for many prompts")
    if given["--force-resume"] and not given["--output"]:
        raise click.UsageError("--force-resume is for the file of -o")
    if given["--output"] and not given["--input"]:
        raise click.UsageError("-o is for the results of --input; redirect standard output instead")
    for first, second in (
        ("--prompt", "--input"),
        ("--prompt", "--parallel N"),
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


def _write_answers(
    answerer: Answerer,
    lines: list[PromptLine],
    parallel: int,
    source: str,
    output: Path | None,
    force_resume: bool,
    advisor: ForcedAdvisor,
) -> None:
    skipped = 0
    with open_results(output, answerer.digest(), any_run=force_resume) as results:
        waiting = results.unanswered(lines)
        if not lines:
            tell(f"{source}: note: it holds no prompts")
        elif len(waiting) < len(lines):
            tell(f"{output}: {len(lines) - len(waiting):,} of {len(lines):,} already done")
        with progress_bar("Generating", len(waiting), "prompts") as bar:
            for line, outcome in answerer.answer_each(waiting, parallel):
                if isinstance(outcome, GrammarcError):
                    skipped += 1
                    bar.write(Location(source, line.number).describe(f"skipped: {outcome}"), file=sys.stderr)
                else:
                    results.write(line, {"results": list(map(outcome.posed.fields_of, outcome.results))})
                    if outcome.results[0].forced:
                        bar.write(
                            Location(source, line.number).describe(f"warning: {advisor.warning(outcome)}"),
                            file=sys.stderr,
                        )
                bar.update()
    if skipped:
        tell(f"{source}: skipped {skipped:,} of {len(lines):,} lines; fix them and run again")
        sys.exit(1)


def _search(answerer: Answerer, prompt: Start, explain: Path | None) -> list[Result]:
    model, grammar, settings = answerer.model, answerer.grammar, answerer.settings
    if explain is None:
        return run_search(model.scheduler, grammar, prompt, settings)
    trace = Trace()
    results = run_search(model.scheduler, grammar, prompt, settings, trace)
    if explain == _STANDARD_ERROR:
        tell(explain_as_text(trace.visits, model.vocabulary))
    else:
        with replacing(explain) as draft:
            draft.write_text(
                explain_as_html(trace.visits, model.vocabulary, tokens_of(prompt), results), "utf-8"
            )
        tell(f"wrote {explain}")
    return results


def _print_results(results: list[Result], posed: PosedPrompt, as_json: bool) -> None:
    if as_json:
        print(json.dumps([posed.fields_of(result) for result in results], ensure_ascii=False))
        return
    for result in results:
        score = f"{result.score:8.3f}  " if len(results) > 1 and sys.stdout.isatty() else ""
        print(score + _for_output(posed.text_of(result)))


def _print_stream(stream: Stream, posed: PosedPrompt) -> list[Result]:
    if posed.turn:
        from grammarc.inference.conversation import ChatStream

        for delta in ChatStream(posed.turn, stream):
            print(_for_output(json.dumps(delta, ensure_ascii=False)), flush=True)
    else:
        for piece in stream:
            print(_for_output(piece), end="", flush=True)
        print()
    return [stream.result] if stream.result else []


def _print_notes(results: list[Result]) -> None:
    if cut := sum(not result.complete for result in results):
        tell(f"note: {'the text was' if len(results) == 1 else f'the last {cut} were'} cut off")
    if proofs := {result.proved for result in results} - {None}:
        tell("note: proved to be the best" if all(proofs) else "note: not proved; raise --max-nodes")


def _for_output(text: str) -> str:
    """A pipe gets the exact text, but a model must not send escape codes to a terminal."""
    return printable(text) if sys.stdout.isatty() else text
