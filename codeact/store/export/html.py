"""One web page, with no script and nothing to fetch."""

from importlib import resources

import jinja2

from codeact.store.export.transcript import Remark, Transcript
from codeact.text import inert


def write(transcript: Transcript) -> str:
    source = resources.files(__package__).joinpath("page.html.j2").read_text("utf-8")
    template = jinja2.Template(
        source, autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    return inert(template.render(transcript=transcript, is_remark=lambda entry: isinstance(entry, Remark)))
