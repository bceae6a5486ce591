"""The pages are served from inside the sandbox, as those of the agent's own servers are."""

import importlib.util
import io
import re
import shutil
from pathlib import Path

import pytest
from matplotlib.figure import Figure

from codeact import Sandbox
from tests.support.needs import need_chromium
from tests.support.web import free_port

MINIWOB = Path(importlib.util.find_spec("miniwob").origin).with_name("html")
BROKEN_DOWNLOAD = """
import http.server, threading

class BreaksOff(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response_only(200)
        self.send_header("Content-Type", "text/csv")
        self.send_header("Content-Disposition", "attachment")
        self.send_header("Content-Length", "100000")
        self.end_headers()
        self.wfile.write(b"a,b" * 1000)

breaking = http.server.ThreadingHTTPServer(("127.0.0.1", 0), BreaksOff)
threading.Thread(target=breaking.serve_forever, daemon=True).start()
breaking.server_port
"""


class Browser:
    def __init__(self, box, folder, url):
        self.box, self.folder, self.url = box, folder, url

    def __call__(self, code):
        self.result = self.box.call("browser", code=code)
        return self.result.text

    def open(self, html):
        name = f"{abs(hash(html))}.html"
        (self.folder / name).write_text(f"<meta charset=utf-8>{html}")
        return self(f"goto('{self.url}/{name}')")

    def id(self, line):
        return re.search(rf"\[(\d+)\] {re.escape(line)}", self.result.output)[1]


@pytest.fixture(scope="module")
def browser(isolating, tmp_path_factory):
    backend = isolating
    if backend != "docker":
        need_chromium()
    folder, port = tmp_path_factory.mktemp("pages"), free_port()
    shutil.copytree(MINIWOB, folder / "wob")
    pdf, figure = io.BytesIO(), Figure()
    figure.text(0.1, 0.5, "Printed words")
    figure.savefig(pdf, format="pdf")
    (folder / "paper.pdf").write_bytes(pdf.getvalue())
    with Sandbox(folder, backend=backend, settings={"sandbox.browser_timeout": 4, "sandbox.network": "none"}) as box:
        box.bash(f"python -m http.server {port} --bind 127.0.0.1 &>/dev/null &")
        box.bash(f"until (: </dev/tcp/127.0.0.1/{port}) 2>/dev/null; do sleep 0.1; done")
        yield Browser(box, folder, f"http://127.0.0.1:{port}")


def test_form_actions(browser):
    browser.open("""
        <h1>Order</h1><label>Name <input id=who value=old></label>
        <select id=size aria-label=Size><option>S<option value=l>Large</select>
        <input type=checkbox id=gift style="opacity:0;width:0"><label for=gift>Gift</label>
        <input type=file id=doc aria-label=Document><p hidden>Unseen</p>
        <button onclick="out.append([who.value, size.value, gift.checked, doc.files[0].name])">Send</button><p id=out>
    """)
    who, size, gift, doc, send = map(
        browser.id,
        ["textbox 'Name' value='old'", "combobox 'Size'", "checkbox 'Gift'", "file 'Document'", "button 'Send'"],
    )
    tree = browser(f"""
        clear('{who}'); fill({who}, "It's"); press('{who}', 'x'); select_option('{size}', 'Large'); click('{gift}')
        upload_file('{doc}', 'paper.pdf'); focus('{send}'); click(bid='{send}')
    """)
    assert "text 'It'sx,l,true,paper.pdf'" in tree
    assert f"[{gift}] checkbox 'Gift' checked" in tree
    assert "Unseen" not in tree
    assert "checkbox 'Gift' unchecked" in browser("reload()")


def test_pointer_actions_and_elements_without_a_role(browser):
    browser.open("""
        <div id=a>Plain</div><span class=trash style="cursor:pointer;padding:9px"></span><p draggable=true>Card</p>
        <p ondragover="event.preventDefault()" ondrop="out.append('dropped ')">Bin</p>
        <p id=out></p><div style="height:9000px"></div>
        <script>
        for (const kind of ["dblclick", "contextmenu"]) a.addEventListener(kind, () => out.append(kind + " "));
        a.addEventListener("mouseenter", () => out.append("hover "), {once: true});
        a.addEventListener("click", (event) => event.shiftKey && out.append("shift "));
        addEventListener("scroll", () => out.append("scrolled"), {once: true});
        </script>
    """)
    plain, card, target = map(browser.id, ["clickable 'Plain'", "draggable 'Card'", "text 'Bin'"])
    assert browser.id("clickable '' (trash)")
    tree = browser(f"""
        hover({plain}); dblclick({plain}); click({plain}, modifiers=['Shift']); click({plain}, button='right')
        drag_and_drop({card}, {target}); scroll(0, 500); screenshot()
    """)
    assert "hover dblclick shift contextmenu dropped scrolled" in tree
    assert browser.result.images[0].read_bytes().startswith(b"\x89PNG")


def test_ids_last_across_frames_and_shadow_dom_and_are_never_reused(browser):
    browser.open("""
        <div id=host></div>
        <iframe srcdoc="<button onclick='this.before(`New`)'>Framed</button>"></iframe>
        <script>
        host.attachShadow({mode: "closed"}).innerHTML = "<button onclick='this.append(2)'>Shadow</button>"
        </script>
    """)
    framed, shadow = browser.id("button 'Framed'"), browser.id("button 'Shadow'")
    browser(f"click({framed}); click({shadow})")
    assert (browser.id("button 'Framed'"), browser.id("button 'Shadow2'")) == (framed, shadow)
    assert browser.id("text 'New'")
    browser.open("<button>Other</button>")
    assert "There is no element" in browser(f"click({shadow})")
    assert "Framed" in browser("go_back()")
    assert "Other" in browser("go_forward()")


def test_result_waits_for_what_a_click_began(browser):
    browser.open(
        """<button onclick="setTimeout(async () => this.append((await fetch('/')).status), 300)">Go</button>"""
    )
    assert "button 'Go200'" in browser(f"click({browser.id('button')})")


def test_long_tree_comes_in_parts(browser):
    first = browser.open("".join(f"<p>Paragraph number {n}</p>" for n in range(1000)))
    assert "number 0'" in first
    assert "Part 1 of 4" in first
    assert "number 999'" in browser("tree(4)")
    assert "number 999'" in browser("scroll(0, 100000); noop(300)")


def test_dialog_tab_pdf_and_404_are_reported(browser):
    browser.open("""
        <button onclick="this.append(confirm('Sure?')); console.error('Oops')">Ask</button>
        <a href=/absent target=_blank>Tab</a> <a href=paper.pdf>Paper</a>
    """)
    ask, tab, paper = map(browser.id, ["button", "link 'Tab'", "link 'Paper'"])
    tree = browser(f"click({ask})")
    assert all(part in tree for part in ("Asktrue", "Dialog (confirm), accepted: Sure?", "Console error: Oops"))
    path = re.search(r"Downloaded (.*)\]", browser(f"click({paper})"))[1]
    assert browser.box.bash(f"cmp {path} paper.pdf").exit_code == 0
    tree = browser(f"click({tab})")
    assert all(part in tree for part in ("A new tab opened", "HTTP 404", "Tab 1 (current)"))
    assert "Asktrue" in browser("new_tab(); tab_close(); tab_focus(1); tab_close()")


def test_page_or_server_that_hangs_has_a_deadline(browser):
    browser.open("<button onclick='for(;;){}'>Spin</button>")
    assert "did not answer in 4 s" in browser(f"click({browser.id('button')})")
    port = browser.box.python(
        "import socket; mute = socket.create_server(('127.0.0.1', 0)); mute.getsockname()[1]"
    ).text
    assert "did not answer in 4 s" in browser(f"goto('127.0.0.1:{port}')")
    assert "Alive" in browser.open("Alive")


@pytest.mark.parametrize(
    "code", ["import os", "goto(open('x'))", "click()", "click('1'", "page.click('1')", "_click(1)"]
)
def test_code_is_parsed_and_never_evaluated(browser, code):
    assert browser(f"new_tab()\n{code}").startswith("Nothing ran")


def test_web_read_gives_markdown_of_scripted_pages_and_pdfs(browser):
    (browser.folder / "doc.html").write_text("""
        <title>Guide</title><nav>Menu</nav><main id=m></main>
        <script>m.innerHTML = '<h2>Use</h2><p>See <a href=x>this</a>.<pre>a_b *\\n  c</pre>'
            + '<table><tr><td>k<tr><td>v</table>'</script>
    """)
    browser.open("Still here")
    assert browser.box.call("web_read", url=f"{browser.url}/doc.html").text == (
        f"# Guide\n\n## Use\n\nSee [this]({browser.url}/x).\n\n```\na_b *\n  c\n```\n\n| k |\n| --- |\n| v |"
    )
    assert "Printed words" in browser.box.call("web_read", url=f"{browser.url}/paper.pdf").text
    assert "Still here" in browser("noop(0)")


def test_download_that_breaks_off_is_reported_as_that(browser):
    port = browser.box.python(BROKEN_DOWNLOAD).text
    read = browser.box.call("web_read", url=f"127.0.0.1:{port}/report.csv")
    assert read.is_error
    assert "The download of report.csv failed" in read.text
    assert "Printed words" in browser.box.call("web_read", url=f"{browser.url}/paper.pdf").text


def test_miniwob_login_can_be_solved_from_the_tree(browser):
    browser(f"goto('{browser.url}/wob/miniwob/login-user.html')")
    tree = browser(f"""click({browser.id("clickable 'START'")})""")
    values, boxes = re.findall(r'"(\w+)"', tree), re.findall(r"\[(\d+)\] textbox", tree)
    fills = "; ".join(f"fill({box}, {value!r})" for box, value in zip(boxes, values, strict=True))
    assert re.search(r"Last reward: 0\.\d", browser(f"{fills}; click({browser.id('button')})"))


def test_without_chromium_the_other_tools_work(tmp_path):
    with Sandbox(tmp_path, backend="none", settings={"sandbox.env": {"CHROMIUM_PATH": "/absent"}}) as box:
        assert "apt install chromium" in box.call("browser", code="noop(0)").text
        assert box.bash("true").exit_code == 0


def test_miniwob_suggestion_that_is_clicked_is_the_one_chosen(browser):
    browser(f"goto('{browser.url}/wob/miniwob/use-autocomplete.html')")
    browser(f"""click({browser.id("clickable 'START'")})""")
    browser(f"fill({browser.id('textbox')}, 'Be')")
    assert "value='Benin'" in browser(f"""click({browser.id("clickable 'Benin'")})""")
