"""Which keywords constrain a value, and in which drafts. All others are annotations."""

from __future__ import annotations

from dataclasses import replace

from grammarc.syntax.json_schema.documents import Draft, JsonNode
from grammarc.syntax.json_schema.formulas import Gap

REFERENCES = ("$ref", "$recursiveRef", "$dynamicRef")
_INTRODUCED = {
    Draft.DRAFT_4: """
        $ref type enum allOf anyOf oneOf not format minimum maximum exclusiveMinimum exclusiveMaximum
        multipleOf minLength maxLength pattern items additionalItems minItems maxItems uniqueItems properties
        required patternProperties additionalProperties minProperties maxProperties dependencies""",
    Draft.DRAFT_6: "const contains propertyNames",
    Draft.DRAFT_7: "if then else",
    Draft.DRAFT_2019: """
        $recursiveRef dependentRequired dependentSchemas minContains maxContains unevaluatedItems
        unevaluatedProperties""",
    Draft.DRAFT_2020: "$dynamicRef prefixItems",
}
_FIRST_DRAFT = {keyword: draft for draft, keywords in _INTRODUCED.items() for keyword in keywords.split()}
KEYWORDS = frozenset(_FIRST_DRAFT)
_STANDARD_ANNOTATIONS = """
    $schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $comment $defs definitions title
    description default examples example deprecated readOnly writeOnly contentEncoding contentMediaType
    contentSchema"""
KNOWN_KEYS = KEYWORDS.union(_STANDARD_ANNOTATIONS.split())


def keywords_in_force(node: JsonNode) -> tuple[JsonNode, list[Gap]]:
    """The schema with only the keywords that its draft obeys, and the reason for each of the others."""
    kept, ignored = {}, []
    for keyword, value in node.value.items():
        if keyword not in KEYWORDS:
            continue
        if node.draft < _FIRST_DRAFT[keyword]:
            ignored.append(Gap(node, keyword, "it is newer than the draft in $schema; name a later draft"))
        elif node.draft <= Draft.DRAFT_7 and keyword != "$ref" and "$ref" in node.value:
            reason = "up to draft 7, a $ref hides the keywords beside it; move the $ref into an allOf"
            ignored.append(Gap(node, keyword, reason))
        else:
            kept[keyword] = value
    return replace(node, value=kept), ignored


def tuple_keywords(node: JsonNode) -> tuple[str, str]:
    """The keywords that hold the schemas of an array's first items, and the schema of all later ones."""
    if isinstance(node.value.get("items"), list) and "prefixItems" not in node.value:
        return "items", "additionalItems"
    return "prefixItems", "items"
