"""Short texts written from seeded records, so that the right answer to each extraction is known."""

import json
import random
from typing import NamedTuple

SCHEMA = {
    "type": "object",
    "properties": {
        "customer": {"type": "string"},
        "city": {"type": "string"},
        "total": {"type": "number"},
        "currency": {"enum": ["dollars", "euros", "pounds"]},
        "payment": {"enum": ["cash", "card", "transfer"]},
    },
    "required": ["customer", "city", "total", "currency", "payment"],
    "additionalProperties": False,
}
INSTRUCTION = (
    "Extract the purchase as JSON with the keys customer (the buyer's full name), "
    "city (where it was bought), "
    "total (a number), currency (dollars, euros or pounds) and payment (cash, card or transfer).\n\n"
)
MAX_TOKENS = 96

_FIRST_NAMES = ["Mara", "Tomas", "Ines", "Kofi", "Yuki", "Lena", "Omar", "Priya", "Jonas", "Rosa"]
_LAST_NAMES = ["Berg", "Okafor", "Silva", "Tanaka", "Novak", "Haddad", "Murphy", "Rossi", "Khan", "Weber"]
_CITIES = ["Graz", "Lyon", "Porto", "Leeds", "Denver", "San Diego", "Cork", "Turin", "New Haven", "Ghent"]
_GOODS = ["lamps", "books", "chairs", "tickets", "plants", "mugs"]
_PAYING = {
    "cash": ["in cash", "with cash"],
    "card": ["by card", "with a credit card"],
    "transfer": ["by bank transfer", "with a transfer"],
}
# Most hold a second name, city or number, which is not the answer.
_TEXTS = [
    "{customer} bought {count} {goods} in {city} for {total} {currency} and paid {paying}.",
    "In {city}, {other} sold {count} {goods} to {customer}, who paid {total} {currency} {paying}.",
    "{customer}, who lives in {home}, spent {total} {currency} on {goods} in {city}, paying {paying}.",
    "Receipt from our shop in {city}: {count} {goods}, {total} {currency}, paid {paying} by {customer}.",
    "The bill for the {goods} came to {total} {currency}. {customer} settled it {paying}, in {city}.",
    "{other} says {customer} paid {paying} for {count} {goods} in {city}: {total} {currency} in all.",
]


class Extraction(NamedTuple):
    prompt: list[dict[str, str]]
    truth: dict[str, object]

    def fields_right(self, text):
        """A text that was cut off, and so is not JSON, has none right."""
        try:
            value = json.loads(text)
        except ValueError:
            return 0
        return sum(value[key] == truth for key, truth in self.truth.items())


def extractions(count, seed=0):
    chance, made = random.Random(seed), []
    for number in range(count):
        names = zip(chance.sample(_FIRST_NAMES, 2), chance.sample(_LAST_NAMES, 2), strict=True)
        (customer, other), (city, home) = map(" ".join, names), chance.sample(_CITIES, 2)
        total = chance.choice([f"{chance.randint(10, 400)}", f"{chance.randint(1000, 9999) / 100:.2f}"])
        currency, payment = (
            chance.choice(SCHEMA["properties"][key]["enum"]) for key in ("currency", "payment")
        )
        truth = {
            "customer": customer,
            "city": city,
            "total": float(total),
            "currency": currency,
            "payment": payment,
        }
        words = {"other": other, "home": home, "total": total, "paying": chance.choice(_PAYING[payment])}
        words |= {"count": chance.randint(2, 9), "goods": chance.choice(_GOODS)}
        text = _TEXTS[number % len(_TEXTS)].format_map(truth | words)
        made.append(Extraction([{"role": "user", "content": INSTRUCTION + text}], truth))
    return made
