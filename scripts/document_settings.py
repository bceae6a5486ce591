"""Rewrite the tables of docs/settings.md from codeact/config/schema.py."""

import ast
import inspect
import itertools
import json
from pathlib import Path

from pydantic_core import to_jsonable_python

from codeact.config.schema import SECTIONS, Section

PAGE = Path(__file__).parents[1] / "docs" / "settings.md"


def table(name: str, section: type[Section]) -> str:
    rows = [f"## `[{name}]`", "", "| Key | Default | Meaning |", "|---|---|---|"]
    definition = ast.parse(inspect.getsource(section)).body[0]
    for field, docstring in itertools.pairwise(ast.iter_child_nodes(definition)):
        if isinstance(field, ast.AnnAssign) and isinstance(docstring, ast.Expr):
            key = ast.unparse(field.target)
            default = to_jsonable_python(section.model_fields[key].default)
            shown = "" if default in (None, "", [], {}) else f"`{json.dumps(default)}`"
            rows.append(f"| `{key}` | {shown} | {ast.literal_eval(docstring.value).removesuffix('.')} |")
    return "\n".join(rows) + "\n"


def page() -> str:
    return PAGE.read_text().partition("## `[")[0] + "\n".join(itertools.starmap(table, SECTIONS.items()))


if __name__ == "__main__":
    PAGE.write_text(page())
