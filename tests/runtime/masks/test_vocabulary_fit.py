"""What a vocabulary can and cannot write, and checking a compiled grammar against a model's."""

import pytest

import grammarc
from support.masks import allowed, byte_vocabulary

PIECES = [b"a", b"b", b"</s>", b"ab", b"", b""]
VOCABULARY = grammarc.Vocabulary(PIECES, end_tokens=[4], special_tokens={"<|x|>": 5})
ANY_TEXT = "root ::= .*"


def compiled_for(vocabulary, text=ANY_TEXT):
    with pytest.warns(grammarc.GrammarWarning, match="0x2f, 0x3c, 0x3e, 0x73 only inside longer tokens"):
        return grammarc.compile(text, vocabulary)


def first_mask(compiled, model):
    adapted = compiled.for_vocabulary(model)
    assert len(adapted.vocabulary) == len(model)
    return allowed(adapted.matcher(), model)


def test_an_equal_vocabulary_needs_no_change():
    compiled = compiled_for(VOCABULARY)
    assert (
        compiled.for_vocabulary(grammarc.Vocabulary(PIECES, end_tokens=[4], special_tokens={"<|x|>": 5}))
        is compiled
    )


def test_padding_is_never_allowed():
    padded = grammarc.Vocabulary([*PIECES, *[b"a"] * 70], end_tokens=[4])
    assert first_mask(compiled_for(VOCABULARY), padded) == {0, 1, 2, 3, 4}


def test_unused_ids_may_be_missing_or_spelled_in_the_model():
    compiled = compiled_for(grammarc.Vocabulary([*PIECES, *[b""] * 70], end_tokens=[4]))
    assert first_mask(compiled, VOCABULARY) == {0, 1, 2, 3, 4}
    assert first_mask(compiled, grammarc.Vocabulary([*PIECES, b"[PAD6]"], end_tokens=[4])) == {0, 1, 2, 3, 4}


def test_text_that_the_model_treats_as_control_is_not_text():
    compiled = compiled_for(VOCABULARY, "root ::= .+")
    as_control = grammarc.Vocabulary(PIECES, end_tokens=[4], special_tokens={"</s>": 2})
    assert first_mask(compiled, as_control) == {0, 1, 3}
    as_end = grammarc.Vocabulary(PIECES, end_tokens=[2, 4])
    matcher = compiled.for_vocabulary(as_end).matcher()
    assert not matcher.advance(2) and matcher.advance(0) and matcher.advance(2) and matcher.is_finished


def test_a_token_may_be_control_on_either_side_and_text_on_the_other():
    as_text = byte_vocabulary("<｜a b｜>")
    as_control = grammarc.Vocabulary(
        as_text.pieces, end_tokens=as_text.end_tokens, special_tokens={"<｜a▁b｜>": 256}
    )
    for compiled, model in ((as_text, as_control), (as_control, as_text)):
        assert 256 not in first_mask(grammarc.compile("root ::= .+", compiled), model)


def test_a_negated_terminal_does_not_match_the_models_end_token():
    compiled = grammarc.compile("root ::= !<[0]> !<[0]>", VOCABULARY)
    model = grammarc.Vocabulary(PIECES, end_tokens=[4, 5])
    assert first_mask(compiled, VOCABULARY) == {1, 2, 3, 5}
    assert first_mask(compiled, model) == {1, 2, 3}


@pytest.mark.parametrize(
    "model",
    [
        grammarc.Vocabulary([b"b", b"a", *PIECES[2:]], end_tokens=[4]),
        grammarc.Vocabulary([*PIECES[:3], b"", b"", b""], end_tokens=[4]),
        grammarc.Vocabulary([*PIECES[:5], b"c"], end_tokens=[4]),
        grammarc.Vocabulary(PIECES[:3], end_tokens=[2]),
        grammarc.Vocabulary(PIECES, end_tokens=[4], special_tokens={"<|y|>": 5}),
    ],
)
def test_another_tokenizer_is_refused(model):
    with pytest.raises(grammarc.VocabularyError, match=r"another tokenizer.*token \d"):
        compiled_for(VOCABULARY, "root ::= <|x|> .*").for_vocabulary(model)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('root ::= "a" root', "root"),
        ('root ::= "c"', "no text token has"),
        ('root ::= <[4]> "a"', "end token before its end"),
    ],
)
def test_an_empty_language(text, cause):
    with pytest.raises(grammarc.GrammarError, match="empty language") as error:
        grammarc.compile(text, VOCABULARY)
    assert cause in error.value.message


@pytest.mark.parametrize(
    ("text", "cause"), [("root ::= <|y|>", r"did you mean <\|x\|>"), ("root ::= <[6]>", "out of range")]
)
def test_a_token_that_the_vocabulary_lacks(text, cause):
    with pytest.raises(grammarc.GrammarError, match=cause) as error:
        grammarc.compile(text, VOCABULARY)
    assert (error.value.line, error.value.column) == (1, 10)


@pytest.mark.parametrize(
    "arguments",
    [
        {"tokens": ["a"], "end_tokens": [0]},
        {"tokens": [b"a"], "end_tokens": []},
        {"tokens": [b"a"], "end_tokens": [1]},
        {"tokens": [b"a"], "end_tokens": 0},
        {"tokens": [b"a"], "end_tokens": [0], "special_tokens": {"": 0}},
        {"tokens": [b"a"], "end_tokens": [0], "special_tokens": {"<x>": -1}},
    ],
)
def test_a_bad_vocabulary(arguments):
    with pytest.raises(grammarc.VocabularyError):
        grammarc.Vocabulary(**arguments)


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("a", {"syntax": "ebnf"}, "unknown syntax"),
        (b"root ::= x", {}, "cannot be a bytes"),
        ('root ::= "a"', {"lexer": "dynamic"}, "for lark grammars"),
        ("start: A", {"syntax": "lark", "max_ignore": 1}, "did you mean max_ignored"),
        ('root ::= "a"', {"limits": 5}, "Limits"),
        (grammarc.parse('root ::= "a"'), {"start": "x"}, "already parsed"),
    ],
)
def test_bad_arguments_to_compile(source, options, cause):
    with pytest.raises(grammarc.ArgumentError, match=cause):
        grammarc.compile(source, byte_vocabulary(), **options)
