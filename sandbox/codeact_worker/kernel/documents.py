"""The text of documents. The kernel has the `parse_` functions preloaded."""

from __future__ import annotations

import importlib
from typing import Any

from codeact_worker.editor.names import as_stored
from codeact_worker.editor.storage import read_text
from codeact_worker.protocol.result import Refusal


def parse_pdf(file_path: str) -> None:
    """Print the text of a PDF file, page by page."""
    print(pdf_text(file_path))


def pdf_text(file_path: str) -> str:
    pages = _import_optional("pypdf", "pypdf").PdfReader(as_stored(file_path)).pages
    return "\n".join(f"[Page {number}]\n{page.extract_text()}" for number, page in enumerate(pages, 1))


def parse_docx(file_path: str) -> None:
    """Print the paragraphs and tables of a Word file."""
    for block in _import_optional("docx", "python-docx").Document(str(as_stored(file_path))).iter_inner_content():
        print(_table_text(block) if hasattr(block, "rows") else block.text)


def parse_pptx(file_path: str) -> None:
    """Print the text, tables and notes of a PowerPoint file, slide by slide."""
    presentation = _import_optional("pptx", "python-pptx").Presentation(str(as_stored(file_path)))
    for number, slide in enumerate(presentation.slides, 1):
        print(f"[Slide {number}]")
        _print_shapes(slide.shapes)
        if slide.has_notes_slide and slide.notes_slide.notes_text_frame:
            print(f"Notes: {slide.notes_slide.notes_text_frame.text}")


def parse_latex(file_path: str, encoding: str | None = None) -> None:
    """Print a LaTeX file as plain text."""
    converter = _import_optional("pylatexenc.latex2text", "pylatexenc").LatexNodes2Text()
    file = read_text(as_stored(file_path), encoding)
    print(converter.latex_to_text(file.text).strip())
    for note in file.encoding.notes():
        print(f"[{note}]")


def _print_shapes(shapes: Any) -> None:
    for shape in shapes:
        if shape.has_text_frame:
            print(shape.text_frame.text)
        elif getattr(shape, "has_table", False):
            print(_table_text(shape.table))
        else:
            _print_shapes(getattr(shape, "shapes", []))


def _table_text(table: Any) -> str:
    return "\n".join(" | ".join(cell.text for cell in row.cells) for row in table.rows)


def _import_optional(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        raise Refusal(f"This needs {package}. Run `pip install {package}`, then call it again.") from None
