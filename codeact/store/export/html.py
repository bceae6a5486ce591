"""One web page, with no script and nothing to fetch."""

import json
from html import escape

import jinja2

from codeact.store.export.cards import card_of
from codeact.store.export.transcript import Remark, Transcript
from codeact.text import inert


def write(transcript: Transcript) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("codeact.store.export", "."),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["card"] = card_of
    templates.filters["rendered"] = _rendered
    templates.tests["remark"] = lambda entry: isinstance(entry, Remark)
    return inert(templates.get_template("page.html.j2").render(transcript=transcript))


def _rendered(text: str) -> str:
    """Return a model's text as HTML. A typed answer is JSON, whose stars and backslashes are not Markdown."""
    from codeact.rendering import render_markdown  # Every agent imports this module, and few need the parser.

    return f"<pre>{escape(text.strip())}</pre>" if _is_json(text) else render_markdown(text)


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list)
    except (ValueError, RecursionError):
        return False
