"""A conversation as Markdown. Every message is put in a code fence, so that none of it is read as markup."""

import re
from collections.abc import Iterator

from codeact.actions import Code, FileAccess, Patch
from codeact.builtin.catalog import action_of
from codeact.store.export.edits import Edit, edit_of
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
    edit = edit_of(action)
    yield f"**{_escaped(action.call.name)}**" + (f" ({action.trouble.lower()})" if action.trouble else "")
    yield from _request(action, edit)
    for inner in action.inner:
        if isinstance(inner, Remark):
            yield f"*{inner.speaker}*\n\n{code_block(inner.text.strip())}"
        else:
            yield from described(inner)
    outcome = action.outcome
    if edit and edit.is_made and action.result:  # Its output would show the change again.
        outcome = action.result.model_copy(update={"output": ""}).text
    if outcome:
        yield code_block(outcome)
    yield from (f"![An image from this call](data:{media_type};base64,{data})" for media_type, data in action.images())


def _request(action: Action, edit: Edit | None) -> Iterator[str]:
    """Yield the blocks that tell what the call asked for. Only an edit that was made gets the colours of a diff."""
    language, source = action.source
    match action_of(action.call):
        case Code() as code if code.in_words:
            yield _escaped(code.in_words)
        case FileAccess() as access if edit:
            yield _escaped(access.in_words)
            yield code_block(edit.text, "diff" if edit.is_made else "text")
        case Patch() if action.trouble:
            yield code_block(source)
        case _:
            yield code_block(source, language)


def _escaped(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>&$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))
