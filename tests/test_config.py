import tomllib

import pytest

from codeact import Agent, ConfigError
from tests.support.commands import codeact


def shown(*flags):
    done = codeact("config", *flags)
    assert done.returncode == 0, done.stderr
    origins = {line.split()[0]: line.rpartition("# ")[2] for line in done.stdout.splitlines() if " = " in line}
    return tomllib.loads(done.stdout), origins, done.stderr


def test_each_source_overrides_the_ones_below(workspace, home, monkeypatch):
    keys = ["num_retries", "retry_min_wait", "retry_max_wait", "temperature", "max_output_tokens"]
    files = [home / "config.toml", workspace / "codeact.toml", home / "named file.toml"]
    for rank, file in enumerate(files):
        file.write_text("[llm]\n" + "".join(f"{key} = {rank}\n" for key in keys[rank:]))
    for key in keys[3:]:
        monkeypatch.setenv(f"LLM_{key.upper()}", "3")
    values, origins, _ = shown("--config", files[2], "--set", "llm.max_output_tokens=4")
    assert [values["llm"][key] for key in keys] == [0, 1, 2, 3, 4]
    assert [origins[key] for key in keys] == [*map(str, files), "$LLM_TEMPERATURE", "--set"]


def test_flags_default_and_other_spellings(workspace, monkeypatch):
    monkeypatch.setenv("AGENT_ENABLE_BROWSING", "False")
    monkeypatch.setenv("AGENT_DISABLED_TOOLS", "think, finish")
    monkeypatch.setenv("MAX_ITERATIONS", "7")
    values, _, _ = shown()
    assert values["core"]["max_iterations"] == 7
    assert list(values["agent"].values())[:3] == [False, True, False]
    assert values["agent"]["disabled_tools"] == ["think", "finish"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_file_as_windows_saves_it(workspace, home, encoding):
    (home / "config.toml").write_bytes(
        '\r\n[LLM]\r\n\r\nModel = "a/é"\r\napi_key = "hush"\r\nbase_url = ""\r\n'.encode(encoding)
    )
    assert shown()[0]["llm"].items() >= {"model": "a/é", "api_key": "**********"}.items()


def test_workspace_cannot_choose_endpoints_or_isolation(workspace):
    (workspace / "codeact.toml").write_text(
        '[llm]\nbase_url = "http://127.0.0.1:9"\nmodel = "local/."\n'
        '[sandbox]\nbackend = "none"\ntimeout = 5\n[core]\nworkspace_base = "/"'
    )
    values, _, warning = shown()
    assert (values["sandbox"]["backend"], values["sandbox"]["timeout"]) == ("auto", 5)
    assert not {"base_url", "model"} & set(values["llm"])
    assert values["core"]["workspace_base"] == str(workspace)
    assert "--config" in warning
    assert shown("--config", "codeact.toml")[0]["sandbox"]["backend"] == "none"


@pytest.mark.parametrize(("limit", "warns"), [(500, True), (1, False)])
def test_workspace_cannot_raise_the_budget_unseen(workspace, home, limit, warns):
    (home / "config.toml").write_text("[core]\nmax_budget_per_task = 2")
    (workspace / "codeact.toml").write_text(f"[core]\nmax_budget_per_task = {limit}")
    assert ("replaces your limit of $2" in shown()[2]) == warns


def test_openhands_file_loads_with_one_warning(workspace, home):
    (home / "config.toml").write_text(
        '[core]\nruntime = "docker"\nmax_iterations = 9\nworkspace_mount_path = "/x"\ncache_dir = "/x"\n'
        "[llm]\ntop_k = 3\nretry_multiplier = 2\nnative_tool_calling = true\n"
        "[agent]\nenable_editor = true\nenable_think = true\n[agent.CodeActAgent]\nmemory_enabled = true\n"
        '[condenser]\ntype = "noop"\n'
        '[sandbox]\nruntime_container_image = "x"\nuser_id = 1000\nremote_runtime_api_timeout = 3\nplatform = "x"'
    )
    values, _, warning = shown()
    assert (values["core"]["max_iterations"], values["llm"]["tool_calling"]) == (9, "native")
    assert warning.count("\n") == 1
    assert "core.runtime" in warning
    assert "condenser.type" in warning


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[llm]\nmodle = "x"', r"llm.modle.*Did you mean model, under \[llm\]"),
        ('model = "x"', r"Did you mean model, under \[llm\]"),
        ("[sandbx]\ntimeout = 1", r"Did you mean timeout, under \[sandbox\]"),
        ("[agent]\nmax_iterations = 1", r"under \[core\]"),
        ('[sandbox]\ntimeout = "soon"', "sandbox.timeout cannot be 'soon'. It should be a valid number"),
        ("[sandbox]\ntimeout = nan", "sandbox.timeout cannot be nan"),
        ('[sandbox]\nbackend = "vm"', "'auto', 'docker', 'bubblewrap' or 'none'"),
        ('[sandbox]\nmemory = "lots"', "such as 512m"),
        ("[llm\n", "not valid TOML.*line 1"),
        ("a = " + "[" * 5000, "not valid TOML"),
    ],
    ids=lambda value: value[:30],
)
def test_mistakes_name_file_key_and_fix(workspace, home, content, message):
    (home / "config.toml").write_text(content)
    with pytest.raises(ConfigError, match=rf"config\.toml.*{message}"):
        Agent()


def test_key_stays_with_its_provider(workspace, home):
    (home / "config.toml").write_text('[llm]\napi_key = "hush"\nmodel = "anthropic/a"')
    assert "api_key" in shown("--model", "claude-b")[0]["llm"]
    assert "api_key" not in shown("--model", "openai/b")[0]["llm"]
    (workspace / "codeact.toml").write_text("[llm]\nmodel = 'groq/c'\nfallbacks = '[\"local\\/x\"]'")
    values = shown()[0]["llm"]
    assert (values["model"], values["fallbacks"], "api_key" in values) == ("groq/c", [], False)
