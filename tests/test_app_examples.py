import json
import runpy
import subprocess
import sys
import tomllib
import types

from codeact.testing import ScriptedModel, using
from evaluation.speed.server import cell
from tests.support.commands import ROOT, codeact, wait_until
from tests.support.needs import chromium_page
from tests.support.plans import plan, ref, step
from tests.support.web import Site, free_port, is_listening

HERO, RIVAL = '{"name": "Hero", "description": ""}', '{"name": "Rival", "description": ""}'
ANSWER = "At **six**, for $1 or $2. ![x](http://127.0.0.1:9/a) <img src=http://127.0.0.1:9/b> ${7*7} {{x}} @children"
MORE_TOOLS = """
import pandas
import PIL.Image

def sample(index: int) -> int | list | str | None:
    return [0, None, [1.5, "ebb"], "@@ -1 +1 @@\\n-*low*\\n+<b>"][index]

def table() -> pandas.DataFrame:
    return pandas.DataFrame({"height": [4]})

def chart() -> PIL.Image.Image:
    return PIL.Image.new("RGB", (30, 20), "teal")
"""


def run_example(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *arguments])
    runpy.run_path(str(ROOT / "examples" / name), run_name="__main__")


def test_stocks_with_generated_prices(workspace, monkeypatch):
    ticker = types.SimpleNamespace(history=lambda period: {"Close": [100 + n for n in range(51)]})
    monkeypatch.setitem(sys.modules, "yfinance", types.SimpleNamespace(Ticker=lambda name: ticker))
    written = plan(step("download", ticker="A"), step("measure", prices=ref(0)))
    with using(ScriptedModel(written, '{"answer": "A", "figures": []}')) as model:
        run_example("app_stocks.py", monkeypatch)
    assert '"change_percent":50.0' in model.requests[1]["messages"][1]["content"]


def test_story_hands_one_apps_result_to_the_next(model, monkeypatch, capsys):
    outer = plan(step("invent_character", role="hero"), step("invent_character", role="rival", rival_of=ref(0)))
    model.script(outer, plan(step("draw_trait")), HERO, plan(), RIVAL, '{"title": "", "text": "The end."}')
    run_example("app_story.py", monkeypatch)
    assert '"rival_of":{"name":"Hero"' in model.requests[3]["messages"][1]["content"]
    assert capsys.readouterr().out == "The end.\n"


def test_agent_calls_the_app_from_a_cell(model, monkeypatch):
    model.script(cell("invent_character('baker').name"), plan(), HERO, "Done.")
    run_example("app_story.py", monkeypatch, "agent")
    assert model.results() == ["'Hero'"]


def test_generated_project_passes_its_test_and_its_page_works(model, workspace, monkeypatch):
    description = 'Says "hi" \'\'\' """ \\ {{ x }} <b>${1}</b>\nand more'
    arguments = ["generate", "--name", "3 Café's App!", "--description", description, "--outdir", "out"]
    assert codeact(*arguments).returncode == 0
    project = workspace / "out" / "app_3_cafe_s_app"
    assert tomllib.loads((project / "pyproject.toml").read_text())["project"]["description"].startswith('Says "hi"')
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=project, check=True)
    (project / "README.md").write_text("mine")
    assert (codeact(*arguments).returncode, (project / "README.md").read_text()) == (2, "mine")

    app = project / project.name / "app.py"
    app.write_text(MORE_TOOLS + app.read_text().replace("tools=[search]", "tools=[search, sample, table, chart]"))
    steps = [step("search", query="q"), *(step("sample", index=n) for n in range(4)), step("table"), step("chart")]
    answer = json.dumps({"text": ANSWER, "sources": ["http://127.0.0.1:9/c", "javascript:alert(1)"]})
    model.script(plan(*({"objective": "Tides", **each} for each in steps)), answer)
    port = free_port()
    with Site({"/search": '{"results": [{"title": "Tide table"}]}'}) as site:
        variables = {"SEARCH_PROVIDER": "tavily", "SEARCH_BASE_URL": site.url, "SEARCH_API_KEY": "k"}
        for name, value in (variables | {"GRADIO_SERVER_PORT": str(port)}).items():
            monkeypatch.setenv(name, value)
        with subprocess.Popen([sys.executable, "-m", project.name], cwd=project) as server, chromium_page() as page:
            try:
                wait_until(lambda: is_listening(port))
                requests = []
                page.route("http://127.0.0.1:9/**", lambda route: (requests.append(route.request.url), route.abort()))
                page.goto(f"http://127.0.0.1:{port}")
                page.get_by_label("Question").fill("When?")
                page.get_by_role("button", name="Ask").click()
                assert page.inner_text("#answer strong") == "six"
                assert ANSWER.replace("**", "") in page.inner_text("#answer")
                assert page.locator("#answer a").all_inner_texts() == ["http://127.0.0.1:9/c"]
                assert page.locator("#plan li").count() == len(steps)
                shown = page.locator("#steps pre").all_inner_texts()
                diff = "@@ -1 +1 @@ -*low* +<b>"
                values = ["Tide table", "0", "None", "1.5 ebb", diff, "height 0 4", "An image of 30 x 20 pixels"]
                assert [" ".join(each.split()) for each in shown] == values
                assert page.inner_text("#steps ins") == "+<b>"
                page.wait_for_function("[...document.images].some(each => each.naturalWidth === 30)")
                assert "{{ x }} <b>${1}</b>" in page.inner_text("body")
                assert requests == []
                page.screenshot(path=workspace / "page.png")
            finally:
                server.kill()
