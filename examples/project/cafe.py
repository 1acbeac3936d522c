"""The application's own parser. `grammarc test` checks that it takes whatever the grammar allows."""

from typing import NamedTuple

CENTS = {"tea": 250, "coffee": 320, "cocoa": 300}


class Item(NamedTuple):
    cups: int
    drink: str
    is_large: bool
    cents: int


def parse_order(text: str) -> list[Item]:
    items = []
    for part in text.split(", "):
        count, *size, drink = part.split(" ")
        if (cups := int(count)) < 1:
            raise ValueError(f"cannot serve {cups} cups")
        items.append(Item(cups, drink, size == ["large"], cups * CENTS[drink]))
    return items
