"""Managers as OmAgent's users configure and call them."""

import asyncio
import json

import pytest

from codeact import ConfigError, Sandbox, ToolError, ToolManager
from evaluation.speed.server import call
from tests.support.needs import need_backend
from tests.support.web import Site

TOOLS = """\
llm: ${sub| picker}
tools:
  - Calculator
  - name: WebSearch
    bing_api_key: ${env| search_key, unset}
    llm: ${sub|picker}
  - name: TavilyWebSearch
    tavily_api_key: ${env|search_key, null}
"""
LLM = """\
name: OpenaiGPTLLM
model_id: mistral/house-model
api_key: ${env| house_key, dummy-key}
endpoint: ${env| house_endpoint, http://127.0.0.1:9}
temperature: 0.25
max_tokens: 77
vision: false
stream: false
n: 1
response_format: json_object
use_default_sys_prompt: false
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def halve(number: float) -> float:
    return number / 2


@pytest.fixture
def configs(workspace):
    write(workspace / "settings", {"tools/all.yml": TOOLS, "llms/chat/picker.yml": LLM})
    return workspace / "settings"


def test_llm_file_beside_the_tools_folder_picks_a_tool(configs, model, monkeypatch, caplog):
    monkeypatch.delenv("LLM_BASE_URL")
    monkeypatch.setenv("house_endpoint", f"{model.url}/v1")
    monkeypatch.chdir(configs / "tools")
    manager = ToolManager.from_file("all.yml")
    manager.add_tool(halve)
    model.always(call("halve", number=9))
    assert [manager.execute_task("Halve nine") for _ in range(2)] == [("success", [4.5])] * 2
    sent = model.requests[0]
    assert (model.paths[0], model.keys[0]) == ("/v1/chat/completions", "dummy-key")
    assert (sent["model"], sent["temperature"], sent["max_tokens"]) == ("mistral/house-model", 0.25, 77)
    assert not sent.keys() & {"name", "vision", "response_format", "use_default_sys_prompt"}
    assert caplog.text.count("no effect here: response_format: json_object, stream: False.") == 1
    assert caplog.text.count("WebSearch ignores bing_api_key, llm:") == 1


def test_azure_file_reaches_its_deployment(model):
    llm = {"name": "AzureGPTLLM", "model_id": "blue", "endpoint": model.url, "api_key": "dummy", "api_version": "v9"}
    model.script(call("halve", number=1))
    assert ToolManager([halve], llm).execute_task("Halve one") == ("success", [0.5])
    assert model.paths == ["/openai/deployments/blue/chat/completions?api-version=v9"]


def test_embedding_model_is_refused(model):
    with pytest.raises(ConfigError, match="OpenaiTextEmbeddingV3 cannot pick tools"):
        ToolManager([halve], {"name": "OpenaiTextEmbeddingV3"}).execute_task("Halve one")


def test_include_prefers_the_own_folder_and_stays_out_of_other_projects(workspace):
    tools = "tools: ['${sub|one}']"
    write(workspace, {"configs/tools/all.yml": tools, "configs/a/one.yml": "ShellTool", "mine/all.yml": tools})
    assert ToolManager.from_file("configs/tools/all.yml").tool_names == ["ShellTool"]
    with pytest.raises(ConfigError, match=r"no one\.yml, \.yaml or \.json under .*mine\."):
        ToolManager.from_file("mine/all.yml")
    write(workspace, {"configs/b/one.json": '"ShellTool"'})
    with pytest.raises(ConfigError, match=r"Both .*a/one\.yml and .*b/one\.json"):
        ToolManager.from_file("configs/tools/all.yml")
    write(workspace, {"configs/tools/one.yml": "Calculator"})
    assert ToolManager.from_file("configs/tools/all.yml").tool_names == ["Calculator"]


def test_search_for_an_include_is_bounded(configs, monkeypatch):
    monkeypatch.setattr("codeact.tools.includes._MAX_ENTRIES", 3)
    with pytest.raises(ConfigError, match="too many to search"):
        ToolManager.from_file(configs / "tools/all.yml")


def test_sandbox_cannot_plant_an_include_that_would_win(configs):
    need_backend("bubblewrap")
    with Sandbox(backend="bubblewrap", tools=[configs / "tools/all.yml"]) as box:
        assert "Read-only" in box.bash("touch settings/tools/picker.yml").output
        assert box.bash("touch settings/notes.txt").exit_code == 0


def test_tool_that_only_omagent_has_and_an_unknown_key_are_named(workspace, caplog):
    write(workspace, {"all.yml": "retries: 2\ntools:\n- name: Rewinder\n  llm: {}"})
    with pytest.raises(ConfigError, match=r"all\.yml: Rewinder is one of OmAgent's video tools.*Remove it"):
        ToolManager.from_file("all.yml")
    assert "these keys mean nothing here: retries." in caplog.text


def test_methods_take_both_spellings(workspace):
    manager = ToolManager({"halve": halve, "WebSearch": {"bing_api_key": None}})
    assert manager.tool_names() == manager.tool_names == ["halve", "WebSearch"]
    assert manager.execute(tool_name="halve", args={"number": 3}) == manager.execute(name="halve", args='{"number":3}')
    assert asyncio.run(manager.aexecute(tool_name="halve", args={"number": 3})) == 1.5
    assert manager.generate_schema(style="gpt") == manager.generate_schema()
    with pytest.raises(ToolError, match="name once"):
        manager.execute("halve", tool_name="WebSearch")


def test_tavily_search_passes_its_options_on(workspace):
    found = {"answer": "At six.", "images": [], "results": [{"title": "Tides", "raw_content": "All of it"}]}
    with Site({"/search": json.dumps(found | {"response_time": 1})}) as site:
        manager = ToolManager([{"name": "TavilyWebSearch", "tavily_api_key": "dummy", "base_url": site.url}])
        options = {"topic": "news", "include_raw_content": True, "max_results": 2}
        assert manager.execute("TavilyWebSearch", {"search_query": "tide", **options}) == found
    assert site.requests[0].headers["Authorization"] == "Bearer dummy"
    assert json.loads(site.requests[0].body) == {"query": "tide", "include_answer": True, "days": 3, **options}


def test_tavily_search_never_takes_another_providers_key(workspace, monkeypatch):
    monkeypatch.setenv("SEARCH_PROVIDER", "you")
    monkeypatch.setenv("SEARCH_API_KEY", "dummy")
    with Site() as site, pytest.raises(ToolError, match=r"has no key.*TAVILY_API_KEY"):
        ToolManager({"TavilyWebSearch": {"base_url": site.url}}).execute("TavilyWebSearch", {"search_query": "tide"})
