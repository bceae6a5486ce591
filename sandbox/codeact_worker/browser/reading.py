"""`web_read`: a page as Markdown, in a tab of its own."""

from __future__ import annotations

import re
from pathlib import Path

from markdownify import markdownify
from playwright.async_api import Error

from codeact_worker.browser.actions import cause_of
from codeact_worker.browser.window import PageTimeout, Window
from codeact_worker.kernel.documents import pdf_text
from codeact_worker.protocol.encoding import encoding_of, printable
from codeact_worker.protocol.result import Refusal, Result

_SCRIPT = Path(__file__).with_name("content.js").read_text(encoding="utf-8")
_MAX_TEXT_BYTES = 16 * 1024 * 1024


async def run(window: Window, url: str) -> Result:
    previous_tab = await window.current()
    window.page = await window.context.new_page()
    window.begin_action()
    try:
        text = await _read(window, url.strip())
        notes = [note.text for note in window.take_notes() if note.kind in ("http_error", "download")]
        return {"output": text, "notes": notes}
    except (Error, PageTimeout) as error:
        window.take_notes()
        raise Refusal(f"Could not read {url}: {cause_of(error)}.") from None
    finally:
        reading_tab = window.page
        window.page = previous_tab
        if reading_tab is not previous_tab:
            await reading_tab.close()


async def _read(window: Window, url: str) -> str:
    earlier_downloads = len(window.downloads)
    response = await window.with_timeout(window.goto(url))
    await window.settle()
    if response is None and not url.startswith(("about:", "data:")):
        return _file_text(await window.with_timeout(window.download_after(earlier_downloads)))
    if response and "html" not in response.headers.get("content-type", "html"):
        return _text_of(await window.with_timeout(response.body()))
    html = await window.with_timeout(window.page.evaluate(_SCRIPT))
    title = await window.with_timeout(window.page.title())
    text = markdownify(html, heading_style="atx", bullets="-", escape_underscores=False, table_infer_header=True)
    text = re.sub(r"\n\s*\n\s*\n", "\n\n", text).strip()
    return f"# {title}\n\n{text}" if title and not text.startswith("# ") else text


def _file_text(path: Path) -> str:
    with path.open("rb") as file:
        data = file.read(_MAX_TEXT_BYTES)
    return pdf_text(str(path)) if data.startswith(b"%PDF") else _text_of(data)


def _text_of(data: bytes) -> str:
    return "It is a binary file." if b"\0" in data else printable(encoding_of(data).decode(data))
