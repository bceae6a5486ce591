"""Advice fits how codeact was installed. The records here have the shapes that uv, pipx and pip write."""

import importlib.metadata
import json
import shlex
import shutil
import sys

import pytest
import typer

from codeact import Agent, ConfigError
from codeact.cli.chat import first_run
from codeact.config.schema import ModelSettings
from codeact.extras import import_extra
from codeact.installation import how_to_add_extra, how_to_add_package
from codeact.llm import defaults
from codeact.llm.providers import MODEL_FOR_KEY

GIT = {"url": "file:///src/codeact", "vcs_info": {"vcs": "git", "commit_id": "7b3ac2d", "requested_revision": "main"}}
METADATA = """Name: codeact
Version: 0.1.0
Requires-Dist: pytest>=1; extra == 'browser'
Requires-Dist: pytest; extra == 'ui'
Requires-Dist: a-package-that-nobody-has; extra == 'ui'
"""


@pytest.fixture
def clone(tmp_path):
    (tmp_path / "my clone").mkdir()
    return tmp_path / "my clone"


@pytest.fixture
def install(tmp_path, clone, monkeypatch):
    """Give a function that writes an installation's records, and makes it the one that is running."""

    def write(origin=None, installer="uv", folder="venvs/codeact", files=None):
        prefix = tmp_path / folder
        info = prefix / "codeact-0.1.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(METADATA)
        (info / "INSTALLER").write_text(installer)
        if origin != {}:
            (info / "direct_url.json").write_text(json.dumps(origin or {"url": clone.as_uri(), "dir_info": {}}))
        for name, text in (files or {}).items():
            (prefix / name).write_text(text)
        monkeypatch.setattr(importlib.metadata, "distribution", lambda _: importlib.metadata.PathDistribution(info))
        monkeypatch.setattr(shutil, "which", lambda name: f"/bin/{name}")
        monkeypatch.setattr(sys, "prefix", str(prefix))
        monkeypatch.setattr(sys, "executable", "/my env/python")

    return write


def command(advice):
    return shlex.split(advice.partition("`")[2].partition("`")[0])


def receipt(*requirements, rest=""):
    return {"uv-receipt.toml": f"[tool]\nrequirements = [{', '.join(requirements)}]\n{rest}"}


def pipx_metadata(spec, injected=None, **main):
    main = {"package": "codeact", "package_or_url": spec, "pip_args": [], "suffix": ""} | main
    return {"pipx_metadata.json": json.dumps({"main_package": main, "injected_packages": injected or {}})}


def test_uv_tool_keeps_its_extras_and_added_packages(install, clone):
    install(
        files=receipt(
            f'{{ name = "codeact", extras = ["browser"], directory = "{clone}" }}',
            '{ name = "six", specifier = ">=1.10,<2" }',
            """{ name = "toml", marker = "python_full_version >= '3.1'" }""",
            '{ name = "tiny", editable = "/src/tiny" }',
        )
    )
    added = ["--with", "six>=1.10,<2", "--with", 'toml ; python_full_version >= "3.1"', "--with-editable", "/src/tiny"]
    start = ["uv", "tool", "install"]
    assert command(how_to_add_extra("mcp")) == [*start, f"{clone}[browser,mcp]", *added]
    assert command(how_to_add_package("polars")) == [*start, f"{clone}[browser]", *added, "--with", "polars"]


def test_uv_tool_keeps_its_branch_python_commands_and_options(install):
    rest = """python = "3.12"
constraints = [{ name = "abnf", specifier = "==2.2.0" }]
entrypoints = [{ name = "harbor", install-path = "/bin/harbor", from = "harbor" }]
[tool.options]
find-links = ["file:///wheels"]
compile-bytecode = false
"""
    ours = '{ name = "codeact", git = "file:///src/codeact?rev=main" }'
    install(GIT, files=receipt(ours, '{ name = "harbor" }', rest=rest))
    assert how_to_add_extra("mcp") == (
        "To add it, run `uv tool install 'codeact[mcp] @ git+file:///src/codeact@main' --with-executables-from harbor "
        "--python=3.12 --find-links=file:///wheels`. Also give --constraints again, with the file that you gave before."
    )


def test_another_uv_tool_that_depends_on_codeact_stays_the_tool(install, clone):
    install(files=receipt('{ name = "app", editable = "/src/app" }'))
    assert command(how_to_add_extra("ui"))[3:] == ["--editable", "/src/app", "--with", f"{clone}[ui]"]


def test_pipx_keeps_its_extras_and_suffix(install, clone):
    metadata = pipx_metadata(f"{clone}[browser]", suffix="2", pip_args=["--no-compile"])
    install(folder="venvs/codeact2", files=metadata)
    flags = ["--force", "--pip-args=--no-compile", "--suffix=2"]
    assert command(how_to_add_extra("mcp")) == ["pipx", "install", f"{clone}[browser,mcp]", *flags]
    assert command(how_to_add_package("polars")) == ["pipx", "inject", "codeact2", "polars"]


def test_pipx_keeps_the_extras_of_a_git_url(install):
    install(GIT, files=pipx_metadata("codeact[documents] @ git+file:///src/codeact@main"))
    assert command(how_to_add_extra("mcp"))[2] == "codeact[documents,mcp] @ git+file:///src/codeact@main"


def test_codeact_injected_by_pipx_is_injected_again(install, clone):
    injected = {"codeact": {"package_or_url": f"{clone}[harbor]"}}
    install(folder="venvs/harbor", files=pipx_metadata("harbor", injected, package="harbor"))
    assert command(how_to_add_extra("mcp")) == ["pipx", "inject", "harbor", f"{clone}[harbor,mcp]", "--force"]


def test_uvx_is_started_again_with_the_extras_that_are_present(install, clone):
    install(folder="uv/archive-v0/-dT0GtmGW2ghhKyo")
    assert command(how_to_add_extra("mcp")) == ["uvx", "--from", f"{clone}[browser,mcp]", "codeact"]
    assert command(how_to_add_package("polars")) == [
        "uvx",
        "--from",
        f"{clone}[browser]",
        "--with",
        "polars",
        "codeact",
    ]


@pytest.mark.parametrize(
    ("origin", "requirement"),
    [
        (GIT, "codeact[mcp] @ git+file:///src/codeact@7b3ac2d"),
        ({"url": "file:///dist/codeact-0.1.0.whl", "archive_info": {}}, "/dist/codeact-0.1.0.whl[mcp]"),
        ({}, "codeact[mcp]==0.1.0"),
    ],
)
def test_pip_installs_the_same_codeact_into_the_same_python(install, origin, requirement):
    install(origin, installer="pip")
    assert command(how_to_add_extra("mcp")) == ["/my env/python", "-m", "pip", "install", requirement]


def test_environment_made_by_uv_is_changed_by_uv(install):
    install()
    assert command(how_to_add_package("polars")) == ["uv", "pip", "install", "--python", "/my env/python", "polars"]


def test_environment_of_the_scripts_stays_editable_and_pinned(install, clone):
    install({"url": clone.as_uri(), "dir_info": {"editable": True}}, "pip", files={".installed-test": ""})
    expected = ["--editable", f"{clone}[mcp]", "--constraint", f"{clone}/constraints.txt"]
    assert command(how_to_add_extra("mcp"))[4:] == expected


@pytest.mark.parametrize(
    "url",
    ["https://me:hunter2@host.invalid/c.whl", "https://hunter2@host.invalid/c.whl", "https://h.invalid/c?t=hunter2"],
)
def test_credentials_are_not_shown(install, url):
    install({"url": url}, files=pipx_metadata(url, pip_args=["--find-links", url]))
    advice = how_to_add_extra("mcp")
    assert "hunter2" not in advice
    assert "credentials are not shown" in advice


def test_ssh_keeps_its_user(install):
    install(GIT | {"url": "ssh://git@host.invalid/codeact"})
    assert how_to_add_extra("mcp").endswith("'codeact[mcp] @ git+ssh://git@host.invalid/codeact@7b3ac2d'`.")


def test_a_clone_that_is_gone_is_named(install, clone):
    install()
    clone.rmdir()
    assert "which is gone" in how_to_add_extra("mcp")
    assert "which is gone" not in how_to_add_package("polars")


def test_a_damaged_record_does_not_hide_the_error(install):
    install(files={"uv-receipt.toml": "[tool"})
    with pytest.raises(ConfigError, match=r"absent is not installed.*'PATH_OF_A_CLONE\[mcp\]'.*Replace"):
        import_extra("absent", "mcp")


def test_with_no_key_the_providers_come_before_the_embedded_model(model, monkeypatch):
    for name in ("LLM_MODEL", "LLM_BASE_URL", "LLM_API_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setattr(defaults, "has_local_extra", lambda: False)
    with pytest.raises(ConfigError, match="`local` extra") as refusal:
        Agent()
    for text in (str(refusal.value), defaults.choose_model(ModelSettings())[1]):
        before, found, _ = text.partition("embedded model")
        assert found
        assert all(variable in before for variable in (*MODEL_FOR_KEY, "LLM_BASE_URL"))


@pytest.fixture
def choose(monkeypatch):
    """Give a function that runs the chooser with these answers. An answer that is an exception is raised."""

    def run(*answers):
        remaining = iter(answers)

        def answer(_):
            given = next(remaining)
            if not isinstance(given, str):
                raise given
            return given

        monkeypatch.delenv("LLM_API_KEY", raising=False)
        monkeypatch.setattr("builtins.input", answer)
        monkeypatch.setattr("getpass.getpass", answer)
        monkeypatch.setattr(first_run, "has_local_extra", lambda: False)
        first_run.set_up()

    return run


@pytest.mark.parametrize(("key", "status"), [(KeyboardInterrupt, 130), (EOFError, 0)])
def test_chooser_saves_no_model_that_cannot_run(choose, home, capsys, key, status):
    with pytest.raises(typer.Exit) as leaving:
        choose("10", "11", "1", "", "", "2", key)
    said = capsys.readouterr().out
    expected = ("(not installed;", "`local` extra", "from 1 to 10", "export ANTHROPIC_API_KEY", "Nothing was saved")
    assert [each for each in expected if each not in said] == []
    assert leaving.value.exit_code == status
    assert not (home / "config.toml").exists()


def test_chooser_saves_a_model_with_no_key_if_told_to(choose, home):
    choose("ollama_chat/qwen", "", "y")
    assert (home / "config.toml").read_text() == '[llm]\nmodel = "ollama_chat/qwen"\n'
