"""The docs are true. Each Python example has a test here, marked `@checks`, that runs it and checks its results."""

import re
import runpy

import opentelemetry.trace
import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from codeact import Sandbox, ToolManager, chain
from codeact.config.keys import KEYS
from evaluation.speed.server import bash, call, cell
from tests.support.commands import ROOT, codeact
from tests.support.examples import ENTRIES, EXAMPLES, PAGES, blocks, checks, run
from tests.support.needs import need_backend
from tests.support.undoing import shell, turn

SUCCESS = "[Command finished with exit code 0]"


@pytest.fixture
def run_example(request, model, capsys):
    """Give a function that runs the test's example in an empty workspace, with its arguments as the model's replies."""
    example = request.param.example()

    def run_with(*replies):
        model.script(*replies)
        outcome = run(example, capsys)
        assert len(model.requests) == len(replies), "The example must ask for each scripted reply, and for no more."
        return outcome

    return run_with


def repeat_last_result(request):
    """Answer with the last tool result, so that the answer is right only if that result reached the model."""
    return request["messages"][-1]["content"]


@pytest.mark.parametrize("example", EXAMPLES, ids=str)
def test_example_has_an_entry(example):
    if not any(entry.matches(example) for entry in ENTRIES):
        page = example.path.relative_to(ROOT)
        pytest.fail(
            f"Nothing checks the example at {example}. Add one test to tests/test_docs.py that is marked "
            f'@checks("{page}", "a piece of its code"), calls run_example(*replies) and asserts on the results.'
        )


@checks("README.md", "Give me a link to each PDF")
def test_cell_loops_over_the_users_function_while_the_key_stays_on_the_host(run_example, model, workspace, monkeypatch):
    need_backend("docker")
    monkeypatch.setenv("SANDBOX_BACKEND", "docker")
    monkeypatch.setenv("SIGNING_KEY", "a-key-that-stays-here")
    (workspace / "reports").mkdir()
    for name in ("may.pdf", "june.pdf", "notes.txt"):
        (workspace / "reports" / name).touch()
    [shown] = [each for each in blocks("text") if "signed_link(" in each.code]
    look_for_key = bash("cat /proc/*/environ 2>/dev/null | grep -ac SIGNING_KEY")
    ran = run_example(look_for_key, cell(shown.code), repeat_last_result)
    assert "def signed_link(name: str) -> str" in model.requests[0]["messages"][0]["content"]
    assert ran.calls("signed_link") == [{"name": "june.pdf"}, {"name": "may.pdf"}]
    assert ran.printed.split() == [ran.names["signed_link"](name) for name in ("june.pdf", "may.pdf")]
    assert model.results()[0].startswith("0\n")
    assert "a-key-that-stays-here" not in str(model.requests)


@checks("docs/values.md", "Add a margin column")
def test_frame_is_a_variable_and_the_answer(run_example):
    ran = run_example(cell("finish(sales.assign(margin=sales.revenue - sales.cost))"))
    assert ran.printed == "{'north': 6.0, 'south': 15.0}\n"


@checks("docs/values.md", "Is this review good or bad?")
def test_cell_asks_the_model_about_each_review(run_example):
    def judge(request):
        return "good" if "Lovely" in request["messages"][-1]["content"] else "bad"

    assert run_example(judge, judge).printed == "['good', 'bad']\n"


@checks("docs/checks.md", "Find a factor of 391")
def test_function_sends_a_wrong_answer_back(run_example, model):
    assert run_example("19", "17").printed == "finished 17\n"
    assert "19 is no proper factor of 391." in model.requests[1]["messages"][-1]["content"]


@checks("docs/library.md", "external_model=True")
def test_program_makes_a_call_itself_and_takes_it_back(run_example):
    assert run_example().printed == "['execute_bash', 'execute_ipython_cell']\nTurn 1 changed a.txt\n['a.txt']\n"


@checks("docs/library.md", "Start notes.md")
def test_program_instructs_the_agent_and_takes_its_turn_back(run_example, model, workspace):
    ran = run_example(bash("echo Bonjour > notes.md"), "Fait.")
    assert model.requests[0]["messages"][0]["content"].endswith("Write in French.")
    assert ran.printed == "['notes.md']\n--- /dev/null\n+++ b/notes.md\n@@ -0,0 +1 @@\n+Bonjour\n['notes.md']\n"
    assert not (workspace / "notes.md").exists()


@checks("docs/library.md", "Publish the report")
def test_hooks_deny_a_call_and_filter_a_result(run_example, model):
    ran = run_example(bash("echo 4111 1111"), bash("echo git push"), "I may not push.")
    assert ran.printed == "done [card]\ndenied Not run: it was denied. Leave pushing to the user.\n"
    assert model.results()[0].startswith("[card]")


@checks("docs/library.md", "Write hello.py and run it")
def test_second_run_goes_on_from_the_first_and_streams_its_calls(run_example, model, workspace):
    write = call("str_replace_editor", command="create", path="hello.py", file_text="print('Hello')\n")
    add_test = "echo 'python hello.py | grep Hello' > test.sh; sh test.sh"
    ran = run_example(write, bash("python hello.py"), "It greets.", bash(add_test), "The test passes.")
    assert ran.names["result"].answer == "It greets."
    assert (workspace / "hello.py").read_text() == "print('Hello')\n"
    assert (workspace / "test.sh").read_text() == "python hello.py | grep Hello\n"
    assert model.results()[1:] == [f"Hello\n{SUCCESS}", f"Hello\n{SUCCESS}"]
    assert ran.printed == f"execute_bash {{'command': {add_test!r}}}\n"


@checks("docs/library.md", "Which is the largest?")
def test_async_agent_answers_and_streams(run_example, model, workspace):
    (workspace / "a.txt").write_text("short")
    (workspace / "b.txt").write_text("much longer")
    ran = run_example(bash("echo *"), repeat_last_result, bash("ls -S | head -1"), "b.txt")
    listing, status, *types = ran.printed.splitlines()
    assert (listing, status) == ("a.txt b.txt", SUCCESS)
    steps = ["user", "reply", "tool_call", "tool_result", "reply", "result"]
    assert [each for each in types if each in steps] == steps
    assert model.results()[-1] == f"b.txt\n{SUCCESS}"


@checks("docs/library.md", "output_type=Count")
def test_scripted_model_gives_a_typed_answer_while_the_tools_run(run_example):
    ran = run_example()
    assert ran.names["model"].requests[1]["messages"][-1]["content"] == f"3\n{SUCCESS}"
    assert [event.answer for event in ran.events if event.type == "result"] == [{"lines": 3}]


@checks("docs/library.md", 'box.editor("create", "n.txt"')
def test_sandbox_works_in_the_current_folder(run_example, workspace):
    run_example()
    assert (workspace / "n.txt").read_text() == "6\n"


@checks("docs/own-tools.md", "def quote(")
def test_typed_function_is_an_import_and_stays_callable(run_example):
    quote = run_example().names["quote"]
    assert quote("AMD").model_dump() == {"ticker": "AMD", "price": 3}
    with Sandbox(tools=[quote]) as box:
        imported = box.bash("python -c 'from codeact_tools import quote; print(quote(\"AMD\").price)'")
    assert imported.output == "3.0\n"


@checks("docs/own-tools.md", "chain(look_up, count_words")
def test_chain_reads_a_dependency_that_the_model_never_sees(run_example):
    names = run_example().names
    manager = ToolManager([chain(names["look_up"], names["count_words"], name="length")])
    [schema] = manager.generate_schema()
    assert list(schema["function"]["parameters"]["properties"]) == ["key"]
    names["notes"].set({"friday": "rest"})
    assert manager.execute("length", {"key": "friday"}) == 1


@checks("docs/own-tools.md", "class Greet(")
def test_class_is_registered_with_its_default_setting(run_example):
    run_example()
    assert ToolManager(["Greet"]).execute("Greet", {"who": "Ada"}) == "Hello, Ada"


@checks("docs/own-tools.md", "class Shelf:")
def test_function_object_and_schema_load_as_they_are(run_example):
    manager = ToolManager(run_example().names["tools"])
    assert manager.execute("median", {"data": [1, 9, 2]}) == 2
    assert manager.execute("weather", {"city": "Oslo"}) == "Rain in Oslo"


@checks("docs/planned-apps.md", "How long is the memo?")
def test_planned_app_prints_the_result_of_each_step(run_example):
    assert run_example().printed == "0 one two three\n1 3\n3 words\n"


@checks("docs/planned-apps.md", "set_tracer(OpenTelemetryTracer())")
def test_traced_function_reports_until_the_tracer_is_unset(run_example, monkeypatch):
    exporter = InMemorySpanExporter()
    provider = TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    # OpenTelemetry's own setter cannot be undone, so it would reach every later test.
    monkeypatch.setattr(opentelemetry.trace, "get_tracer_provider", lambda: provider)
    assert run_example().names["double"](5) == 10
    [span] = exporter.get_finished_spans()
    assert (span.name, dict(span.attributes)) == ("double", {"input.value": '{"n":2}', "output.value": "4"})


@checks("examples/tool_class.py", "class AddTax(")
def test_class_tool_takes_its_setting_from_the_managers_file(run_example, monkeypatch):
    monkeypatch.delenv("TAX_PERCENT", raising=False)
    ran = run_example(cell("AddTax(net=float(Calculator(code='3.50 + 12 + 40')))"), repeat_last_result)
    assert ran.calls("AddTax") == [{"net": 55.5}]
    assert ran.printed == "120.0\n66.6\n"


@checks("examples/tool_function.py", "def census(")
def test_agent_loops_over_functions_that_query_the_hosts_database(run_example):
    code = """
for city in sorted(cities()):
    first, last = census(city)
    print(city, f"{last.people / first.people - 1:.0%}")
"""
    ran = run_example(cell(code), repeat_last_result)
    assert ran.calls("census") == [{"city": "Eastfield"}, {"city": "Northport"}]
    assert ran.printed == "Eastfield 48%\nNorthport 20%\n"


@pytest.mark.parametrize("example", list(blocks("toml")), ids=str)
def test_settings_example_loads_without_a_warning(example, workspace, home):
    (home / "config.toml").write_text(example.code)
    done = codeact("config")
    assert (done.returncode, done.stderr) == (0, "")


def test_settings_reference_is_current_and_whole():
    page = (ROOT / "docs" / "settings.md").read_text()
    assert runpy.run_path(ROOT / "scripts" / "document_settings.py")["page"]() == page
    assert len(re.findall(r"^\| `\w+` \|", page, re.MULTILINE)) == len(KEYS)


def test_undo_example_shows_what_the_command_prints(workspace):
    page = (ROOT / "docs" / "undo.md").read_text()
    action, command, output = re.search(r"a turn ran `(.*?)`.*?\$ codeact (.*?)\n(.*?)```", page, re.DOTALL).groups()
    shell("mkdir data; echo data/ > .gitignore; echo old > app.py; echo 1 > data/raw.csv; echo 22 > data/old.csv")
    turn(action)
    assert codeact(*command.split()).stdout == output


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if anchor else []
            assert anchor in ["", *(re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings)]
