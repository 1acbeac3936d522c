"""One source can be read for its vocabulary or for its model, and the caller's purpose names the error."""

from collections.abc import Iterator
from contextlib import contextmanager

from grammarc_runtime.base.errors import GrammarcError


class SourceError(GrammarcError):
    """A file, folder or hub repository is unusable. It leaves the package only through `reported_as`."""


@contextmanager
def reported_as(error_type: type[GrammarcError]) -> Iterator[None]:
    try:
        yield
    except SourceError as error:
        raise error_type(str(error)) from error.__cause__
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise error_type(f"{place}{error.strerror or error}") from error
