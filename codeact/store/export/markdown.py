"""A conversation as Markdown. Every message is put in a code fence, so that none of it is read as markup."""

import re
from collections.abc import Iterator

from codeact.store.export.transcript import Action, Remark, Transcript
from codeact.text import code_block, inert


def write(transcript: Transcript) -> str:
    blocks = [heading(transcript)]
    for entry in transcript.entries:
        if isinstance(entry, Remark):
            blocks.append(said(entry.speaker, entry.text))
        else:
            blocks.append(said("Agent", entry.reply.text))
            blocks += (block for action in entry.actions for block in described(action))
    return inert("\n\n".join(blocks)) + "\n"


def heading(transcript: Transcript) -> str:
    return f"# {_escaped(transcript.title)}\n\n{_escaped(transcript.facts)}"


def said(speaker: str, text: str) -> str:
    return f"## {speaker}\n\n{code_block(text.strip())}" if text.strip() else f"## {speaker}"


def described(action: Action) -> Iterator[str]:
    language, source = action.source
    yield f"**{_escaped(action.call.name)}**"
    yield code_block(source, language)
    for inner in action.inner:
        if isinstance(inner, Remark):
            yield f"*{inner.speaker}*\n\n{code_block(inner.text.strip())}"
        else:
            yield from described(inner)
    if action.outcome:
        yield code_block(action.outcome)
    yield from (f"![An image from this call](data:{media_type};base64,{data})" for media_type, data in action.images())


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))
