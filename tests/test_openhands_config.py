"""Settings as OpenHands' users write them."""

import pytest

from codeact import Agent, ConfigError, Notice, Sandbox
from tests.support.needs import need_backend
from tests.test_config import shown

ZEROS = "[core]\nmax_budget_per_task = 0.0\n[llm]\ntimeout = 0\nmax_input_tokens = 0\nmax_output_tokens = 0\n"


def run(**options):
    """Return the result of a run, and its notices as one text."""
    with Agent(**options) as agent:
        result = agent.run("Say hello")
        return result, "\n".join(event.text for event in agent.events() if isinstance(event, Notice))


def test_zeros_in_a_file_set_no_limit_but_an_argument_of_zero_stops(model, home):
    (home / "config.toml").write_text(ZEROS + '[llm.small]\nmodel = "openai/small"\ntimeout = 0\n')
    model.always("Hello.")
    result, notices = run()
    assert (result.status, result.answer) == ("finished", "Hello.")
    assert notices.count("sets no limit") == 1
    assert run(max_cost=0)[0].status == "limit"
    assert run(settings={"core.max_budget_per_task": 0})[0].status == "limit"
    assert len(model.requests) == 1


def test_zero_does_not_lift_the_limit_of_a_lower_source(workspace, home, monkeypatch):
    (home / "config.toml").write_text("[core]\nmax_budget_per_task = 3")
    (workspace / "codeact.toml").write_text(ZEROS)
    monkeypatch.setenv("MAX_BUDGET_PER_TASK", "0")
    assert shown()[0]["core"]["max_budget_per_task"] == 3


def test_keys_that_resemble_ours_and_a_missing_profile_are_warnings(model, home, monkeypatch):
    (home / "config.toml").write_text(
        '[llm]\nmodel = "openai/main"\n[agent]\nruntime = "cli"\nllm_config = "placeholder"\n[sandbox]\napi_key = "k"'
    )
    monkeypatch.delenv("LLM_MODEL")
    model.script("Hello.")
    _, notices = run()
    assert "ignored: agent.runtime, sandbox.api_key" in notices
    assert "no section [llm.placeholder], so [llm] is used" in notices
    assert model.requests[0]["model"] == "main"
    with (home / "config.toml").open("a") as file:
        file.write('\n[llm.placeholders]\nmodel = "openai/other"')
    with pytest.raises(ConfigError, match="there is no profile 'placeholder'"):
        Agent()


@pytest.fixture
def project(workspace, tmp_path):
    folder = tmp_path / "project"
    folder.mkdir()
    (folder / "here.txt").write_text("the volume")
    return folder


def test_volume_on_workspace_is_the_workspace_unless_a_higher_source_names_one(project, workspace, home):
    (home / "config.toml").write_text(f'[sandbox]\nvolumes = "{project}:/workspace/:ro,{home}:/workspace/extra"')
    values, origins, warning = shown()
    assert (values["core"]["workspace_base"], values["sandbox"]["read_only"]) == (str(project), True)
    assert values["sandbox"]["volumes"] == [f"{home}:/workspace/extra"]
    assert (origins["workspace_base"], warning) == (str(home / "config.toml"), "")
    values, _, warning = shown("--workspace", workspace)
    assert (values["core"]["workspace_base"], values["sandbox"]["read_only"]) == (str(workspace), False)
    assert f"the volume {project}:/workspace/:ro is ignored" in warning


def test_docker_mounts_that_volume_once(project, monkeypatch):
    need_backend("docker")
    monkeypatch.setenv("AGENT_ENABLE_BROWSING", "false")
    monkeypatch.setenv("SANDBOX_VOLUMES", f"{project}:/workspace:rw")
    with Sandbox(backend="docker") as box:
        assert box.bash("cat /workspace/here.txt").output.strip() == "the volume"
