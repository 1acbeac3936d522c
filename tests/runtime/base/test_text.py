import pickle

import pytest

from grammarc_runtime.base.text import EncodingError, decode

ENCODINGS = ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"]


@pytest.mark.parametrize("text", ["", "a", "ab", "abc", "é", "a日\r\n😀\0"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_encoding_is_read_with_or_without_its_mark(encoding, mark, text):
    assert decode((mark + text).encode(encoding), "name") == text


@pytest.mark.parametrize(
    ("data", "start"),
    [
        (b"\xff", "name:1:1: byte 0xff is not valid UTF-8"),
        (b"\xef\xbb", "name:1:1: byte 0xef is not valid UTF-8"),
        (b"\xff\xfea", "name:1:1: byte 0x61 is not valid UTF-16-LE"),
        (b"\xef\xbb\xbfa\r\nb\xe9", "name:2:2: byte 0xe9 is not valid UTF-8"),
        ("\ufeffa\rb".encode("utf-16-be") + b"\xdc\0", "name:2:2: byte 0xdc is not valid UTF-16-BE"),
        ("\ufeffa".encode("utf-32-le") + b"b", "name:1:2: byte 0x62 is not valid UTF-32-LE"),
    ],
)
def test_the_error_names_the_file_the_place_and_the_byte(data, start):
    with pytest.raises(EncodingError) as caught:
        decode(data, "name")
    assert str(pickle.loads(pickle.dumps(caught.value))).startswith(start)
