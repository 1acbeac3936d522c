"""The one place where the bytes of people's files become text."""

from __future__ import annotations

import json

from grammarc_runtime.base.errors import ArgumentError, Location

BYTE_ORDER_MARK = "\ufeff"


class EncodingError(ArgumentError):
    """Bytes are not text. The parts are kept for callers that report it as an error of their own kind."""

    def __init__(self, message: str, location: Location) -> None:
        super().__init__(message, location)
        self.message, self.location = message, location

    def __str__(self) -> str:
        return self.location.describe(self.message)


def decode(data: bytes, name: str, encoding: str | None = None) -> str:
    """Read UTF-8, UTF-16 or UTF-32 as JSON does: by a byte-order mark, which is dropped, or by leading NULs.

    `encoding` is for a user who has named one.
    """
    try:
        return data.decode(encoding or json.detect_encoding(data))
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(error.encoding).removeprefix(BYTE_ORDER_MARK)
        lines = with_lf(before).split("\n")
        problem = f"byte 0x{error.object[error.start]:02x} is not valid {error.encoding.upper()}"
        location = Location(name, len(lines), len(lines[-1]) + 1, lines[-1])
        raise EncodingError(f"{problem}; save the file as UTF-8", location) from None


def with_lf(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
