"""Runs one target under Atheris, with the kernels bounds-checked. It goes on after a finding."""

from __future__ import annotations

import hashlib
import os
import pkgutil
import signal
import sys
import time
import traceback
from collections import Counter
from importlib.util import find_spec
from pathlib import Path
from random import Random
from typing import NoReturn

import click

from grammarc_fuzz.targets import MODULE_BY_TARGET, load_target
from grammarc_fuzz.targets.target import Target

# Processor time, with instrumentation. The fuzzer's own timeout, by the clock, catches a hang in a kernel.
_SLOW_SECONDS = 10
_HANG_SECONDS = 300


class _TooSlow(BaseException):
    """Not an Exception, so that no handler in the code under test takes it for its own."""


def _give_up(*_: object) -> NoReturn:
    raise _TooSlow(f"the input took over {_SLOW_SECONDS} s")


class _Campaign:
    def __init__(self, target: Target, findings: Path, seconds: int) -> None:
        self._target, self._findings, self._seconds = target, findings, seconds
        self._outcomes: Counter[str] = Counter()
        self._smallest: dict[str, int] = {}
        self._began, self._began_working = time.monotonic(), time.process_time()

    def run(self, data: bytes) -> None:
        try:
            signal.setitimer(signal.ITIMER_PROF, _SLOW_SECONDS)
            try:
                self._outcomes["taken" if self._target.run(data) else "refused"] += 1
            finally:
                signal.setitimer(signal.ITIMER_PROF, 0)
        except (Exception, _TooSlow) as error:
            self._outcomes["failed"] += 1
            self._keep(data, error)
        if time.monotonic() - self._began >= self._seconds:
            self._finish()

    def _keep(self, data: bytes, error: BaseException) -> None:
        """The smallest input for each kind of error and place."""
        place = traceback.extract_tb(error.__traceback__)[-1]
        digest = hashlib.sha256(f"{place.filename}:{place.lineno}".encode()).hexdigest()[:8]
        name = f"{type(error).__name__.strip('_')}-{digest}"
        if len(data) < self._smallest.get(name, sys.maxsize):
            self._smallest[name] = len(data)
            (self._findings / name).write_bytes(data)
            report = "".join(traceback.format_exception(error))
            (self._findings / f"{name}.txt").write_text(report, "utf-8", "backslashreplace")

    def _finish(self) -> NoReturn:
        print(
            f"{self._outcomes.total():,} executions {dict(self._outcomes)} in "
            f"{time.monotonic() - self._began:.0f} s, {time.process_time() - self._began_working:.0f} s of "
            f"processor time; {len(self._smallest)} distinct findings in {self._findings}",
            flush=True,
        )
        # The fuzzer never returns, and would take SystemExit for a crash.
        os._exit(1 if self._smallest else 0)


def _kernel_modules() -> list[str]:
    """Numba cannot compile instrumented bytecode."""
    package = find_spec("grammarc_runtime.kernels")
    assert package is not None
    return [
        found.name for found in pkgutil.iter_modules(package.submodule_search_locations, f"{package.name}.")
    ]


@click.command()
@click.argument("name", type=click.Choice(list(MODULE_BY_TARGET)))
@click.option("--seconds", default=300, show_default=True, help="How long to run.")
@click.option(
    "--folder",
    type=click.Path(file_okay=False, path_type=Path),
    default="build/fuzzing",
    show_default=True,
    help="Where the corpus and the findings are kept between runs.",
)
def main(name: str, seconds: int, folder: Path) -> None:
    """Fuzz one of grammarc's readers. Exit with 1 if anything was found."""
    os.environ["NUMBA_BOUNDSCHECK"] = "1"
    try:
        import atheris
    except ModuleNotFoundError:
        raise click.UsageError("this needs Atheris; install it with: pip install atheris") from None
    corpus, findings = folder / name / "corpus", folder / name / "findings"
    for made in (corpus, findings):
        made.mkdir(parents=True, exist_ok=True)
    with atheris.instrument_imports(include=["grammarc", "grammarc_runtime"], exclude=_kernel_modules()):
        target = load_target(name)
        # Running the seeds imports what is imported late, and compiles the kernels.
        for number, seed in enumerate(target.seeds()):
            target.run(seed)
            (corpus / f"seed-{number}").write_bytes(seed)
    dictionary = folder / name / "words"
    dictionary.write_text(
        "".join('"' + "".join(f"\\x{b:02x}" for b in word) + '"\n' for word in target.words)
    )

    def mutate(data: bytes, longest: int, seed: int) -> bytes:
        random = Random(seed)
        if target.reshape and random.random() < 0.8:
            return target.reshape(data, random)[:longest]
        return bytes(atheris.Mutate(data, longest))

    signal.signal(signal.SIGPROF, _give_up)
    flags = [f"-timeout={_HANG_SECONDS}", f"-artifact_prefix={findings}{os.sep}"]
    flags += [f"-dict={dictionary}"] if target.words else []
    flags += [f"-max_len={max(400, 2 * max(map(len, target.seeds())))}"]
    atheris.Setup(
        [name, str(corpus), *flags], _Campaign(target, findings, seconds).run, custom_mutator=mutate
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
