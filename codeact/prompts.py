"""Renders the templates in prompts/."""

import jinja2

from codeact.paths import bundled

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(bundled("prompts")),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)


def render(template: str, /, **values: object) -> str:
    return _TEMPLATES.get_template(f"{template}.j2").render(values).strip()
