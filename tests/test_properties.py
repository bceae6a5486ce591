"""The worker's parsers and edits, over generated input."""

import re

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from codeact_worker.editor import edits
from codeact_worker.output.screen import render
from codeact_worker.protocol import framing
from codeact_worker.protocol.encoding import encoding_of
from codeact_worker.protocol.result import Refusal

lines = st.text("ab\t\n", max_size=12)
mixed = st.lists(st.sampled_from(["a", "b", "\n", "\r\n"]), max_size=12).map("".join)


@given(st.sampled_from([b"", b"\xef\xbb\xbf", "かなかな".encode("cp932"), "配置文件".encode("gbk")]), st.binary())
def test_an_ascii_edit_keeps_any_other_bytes(start, rest):
    data = start + b"\n<old>\n" + rest
    encoding = encoding_of(data)
    text = encoding.decode(data)
    assert encoding.rewrite(data, text, text.replace("<old>", "<newer>", 1)) == start + b"\n<newer>\n" + rest


@given(mixed, mixed, lines, lines, st.sampled_from(["\n", "\r\n"]))
def test_replace_changes_only_the_match(before, after, old, new, line_break):
    old = f"<{old}>"
    assume(old != new)
    edited = edits.replace(before + old.replace("\n", line_break) + after, old, new).text
    assert edited.startswith(before)
    assert edited.endswith(after)
    assert edited[len(before) : len(edited) - len(after)].replace("\r\n", "\n") == new


@given(lines, lines.filter(bool), lines)
def test_replace_keeps_a_crlf_file_crlf_or_refuses(text, old, new):
    assume(old != new)
    text += "\n"
    stored = text.replace("\n", "\r\n")
    if len(re.findall(f"(?={old})", text)) == 1:
        assert edits.replace(stored, old, new).text == text.replace(old, new).replace("\n", "\r\n")
    else:
        with pytest.raises(Refusal):
            edits.replace(stored, old, new)


@given(mixed, st.integers(0, 12), st.text("xy", max_size=2))
def test_insert_adds_one_line_where_asked(text, line, new):
    old = text.splitlines()
    line = min(line, len(old))
    assert edits.insert(text, line, new).text.splitlines() == [*old[:line], new, *old[line:]]


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], include_characters="\t\n")))
def test_plain_text_is_shown_unchanged(text):
    assert render(text) == render(f"\a{text}") == text
    assert render(f"\x1b[A{text * 20}") == text * 20


@given(st.lists(st.sampled_from([*"\x1b\x1b[[];?\r\n\b\a\x9b\0 xABCDEFGHJKPdm0278", "99999999999"])).map("".join))
def test_no_control_code_gets_through(text):
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", render(text))


@given(st.lists(st.dictionaries(st.text(), st.text() | st.integers())), st.integers(1, 50))
def test_frames_survive_any_splitting(messages, size):
    data, decoder = b"".join(map(framing.encode, messages)), framing.Decoder()
    assert [message for at in range(0, len(data), size) for message in decoder.feed(data[at : at + size])] == messages
