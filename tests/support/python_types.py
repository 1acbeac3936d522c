"""Python types to test with: a list of simple ones, and random ones built from those."""

import collections
import dataclasses
import enum
import ipaddress
import pathlib
import re
import typing
import uuid
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AliasChoices, AliasPath, ConfigDict, Field, StringConstraints
from typing_extensions import NotRequired, TypedDict  # noqa: UP035 (Pydantic needs these on Python 3.11)


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 3


def having(kind, **constraints):
    return Annotated[kind, Field(**constraints)]


def after(kind, **constraints):
    """The constraints follow a validator, so Pydantic checks them in a function of its own."""
    return Annotated[kind, pydantic.AfterValidator(lambda value: value), Field(**constraints)]


NOON = datetime(2030, 6, 15, 12, 30)
EAST = timezone(timedelta(hours=5, minutes=30))

# Each type, with JSON texts that the masks must allow. All can be hashed.
SIMPLE = [
    (int, "-3", "12"),
    (pydantic.StrictInt, "7"),
    (having(int, gt=-4, le=90, multiple_of=3), "-3", "90"),
    (after(int, ge=5, lt=8), "5", "7"),
    (having(int | float, gt=0), "1", "0.5"),
    (float, "1.5", "2", "-1e-07"),
    (pydantic.FiniteFloat, "1e+16"),
    (having(float, gt=0, lt=1), "0.25"),
    (having(float, multiple_of=0.01), "14.55"),
    (having(float, multiple_of=0.5), "1.5"),
    (bool, "true"),
    (None, "null"),
    (Decimal, "14.5", '"14.50"', '"-0.1"', '"1E+3"'),
    (having(Decimal, ge=0), '"14.50"', "0", '"0.00"'),
    (having(Decimal, gt=Decimal("-1.5"), lt=Decimal("99.99")), '"-1.49"', '"99.980"'),
    (having(Decimal, max_digits=5, decimal_places=2), '"123.45"', "0.5"),
    (having(Decimal, max_digits=3), '"1.25"', "999"),
    (having(Decimal, max_digits=2, decimal_places=2), '"0.25"'),
    (having(Decimal, multiple_of=Decimal("0.05")), '"1.15"'),
    (Fraction, '"1/3"', "2"),
    (complex, '"1+2j"'),
    (str, '"é\\n"'),
    (having(str, min_length=2, max_length=4), '"日本"'),
    (Annotated[str, StringConstraints(strip_whitespace=True, min_length=2)], '"a b"'),
    (having(str, pattern=r"^\d{2}\w$"), '"٤2é"'),
    (having(str, pattern=r"^[[:upper:]][a-z&&[^aeiou]]+$"), '"Bcd"'),
    (having(str, pattern=r"(?i)\bk\b"), '"a K"'),
    (having(str, pattern=r"(?x) ^ a + \. # a comment" "\n" r"$"), '"aa."'),
    (having(str, pattern=r"(?m)^a.$"), '"x\\nab\\n"'),
    (having(str, pattern=re.compile(r"^(?!b)[a-c]+$", re.IGNORECASE)), '"Ab"'),
    (after(str, pattern="^a", max_length=3), '"abc"'),
    (pydantic.SecretStr, '"x"'),
    (bytes, '"x"'),
    (having(bytes, min_length=2, max_length=4), '"é"', '"abcd"'),
    (pydantic.Base64Bytes, '"/w=="'),
    (pydantic.Base64Str, '"w6k="'),
    (pydantic.Base64UrlStr, '"Pz8_"'),
    (date, '"2028-02-29"'),
    (having(date, gt=NOON.date(), le=date(2031, 1, 9)), '"2030-06-16"', '"2031-01-09"'),
    (time, '"18:45:00"', '"18:45"', '"18:45:00.5Z"'),
    (having(time, ge=time(9), lt=time(17, 30)), '"09:00:00"', '"17:29:59.9"'),
    (datetime, '"2031-05-06T07:08:09"', '"2031-05-06T07:08:09+01:00"'),
    (pydantic.NaiveDatetime, '"2031-05-06T07:08:09"'),
    (pydantic.AwareDatetime, '"2031-05-06T07:08:09Z"'),
    (having(datetime, gt=NOON), '"2030-06-15T12:30:01"'),
    (having(datetime, le=NOON.replace(tzinfo=EAST)), '"2030-06-15T07:00:00Z"', '"2020-01-01T00:00:00-08:00"'),
    (after(datetime, ge=NOON.replace(tzinfo=UTC)), '"2030-06-15T12:30:00Z"'),
    (timedelta, '"P3DT4H"', '"-PT0.5S"'),
    (having(timedelta, gt=timedelta(0), le=timedelta(hours=2)), '"PT90M"', '"PT1H30M"'),
    (uuid.UUID, '"00000000-0000-0000-0000-000000000000"'),
    (pydantic.UUID4, '"0f8fad5b-d9cb-469f-a165-70867728950e"'),
    (pydantic.AnyUrl, '"mailto:a@example.com"', '"s3://bucket/key"'),
    (pydantic.HttpUrl, '"https://example.com/a?b=c#d"', '"http://127.0.0.1:8000"'),
    (pydantic.PostgresDsn, '"postgresql://me:word@db:5432/shop"'),
    (pydantic.FileUrl, '"file:///tmp/a"'),
    (pydantic.EmailStr, '"ann.lee@example.com"'),
    (pydantic.IPvAnyAddress, '"10.0.0.1"', '"::1"'),
    (pydantic.IPvAnyNetwork, '"10.0.0.0/8"', '"2001:db8::/32"'),
    (ipaddress.IPv4Interface, '"10.0.0.1/8"'),
    (ipaddress.IPv6Address, '"fe80::1"'),
    (pathlib.Path, '"a/b"'),
    (re.Pattern, '"a+"'),
    (pydantic.ByteSize, '"1.5 GiB"', "12"),
    (Colour, '"red"'),
    (Level, "3"),
    (Literal["a", 2, None, True], '"a"', "2"),
]

KEYS = [
    str,
    int,
    Colour,
    Level,
    bool,
    float,
    date,
    uuid.UUID,
    Decimal,
    having(str, max_length=2),
    having(int, ge=8),
]
CONFIGS = [
    {},
    {"extra": "forbid"},
    {"extra": "allow"},
    {"strict": True},
    {"populate_by_name": True},
    {"alias_generator": str.upper},
    {"str_strip_whitespace": True},
    {"str_max_length": 60},
]


def random_type(rng, depth=3):
    if depth == 0 or rng.random() < 0.2:
        return _simple(rng)
    first, second = random_type(rng, depth - 1), random_type(rng, depth - 1)
    return rng.choice(
        [
            lambda: list[first],
            lambda: having(list[first], min_length=1, max_length=2),
            lambda: collections.abc.Sequence[first],
            lambda: collections.deque[first],
            lambda: tuple[first, second],
            lambda: tuple[first, ...],
            lambda: rng.choice([set, frozenset])[_simple(rng)],
            lambda: having(set[rng.choice([Colour, having(int, ge=0, lt=30)])], min_length=2),
            lambda: dict[rng.choice(KEYS), first],
            lambda: dict[str, Any],
            lambda: typing.Optional[first],  # noqa: UP045 (`None | None` is an error)
            lambda: typing.Union[first, second],  # noqa: UP007
            lambda: _model(rng, a=first, b=second),
            lambda: _model(rng, a=first, b=second),
            lambda: dataclasses.make_dataclass("Data", [("a", first), ("b", second, None)]),
            lambda: TypedDict("Typed", {"a": first, "b": NotRequired[second]}),
            lambda: typing.NamedTuple("Pair", [("a", first), ("b", second)]),
            lambda: pydantic.RootModel[first],
            lambda: _tagged(rng, first, second),
        ]
    )()


def _simple(rng):
    return rng.choice(SIMPLE)[0]


def _model(rng, **types):
    def field(name):
        aliases = [None, None, name * 2, AliasChoices(name * 2, name * 3), AliasPath("in", name, 1)]
        return Field(rng.choice([..., None]), validation_alias=rng.choice(aliases))

    fields = {name: (kind, field(name)) for name, kind in types.items()}
    return pydantic.create_model("Model", __config__=ConfigDict(**rng.choice(CONFIGS)), **fields)


def _tagged(rng, *types):
    first, second = (
        pydantic.create_model(tag, tag=(Literal[tag], rng.choice([..., tag])), body=(kind, ...))
        for tag, kind in zip("XY", types, strict=True)
    )
    return having(first | second, discriminator="tag")
