"""The guidance that people already keep for other agents."""

import json
import subprocess
import threading
from pathlib import Path

import pytest

from codeact import Agent
from codeact.cli.chat.commands import COMMANDS
from codeact.cli.chat.start import chat
from codeact.cli.flags import Earlier, Flags
from evaluation.speed.server import bash, call, cell, error, reply
from tests.support.commands import wait_until
from tests.support.needs import need_backend
from tests.support.terminal import Terminal


@pytest.fixture
def user(tmp_path, monkeypatch):
    """The user's home folder."""
    path = tmp_path / "user"
    path.mkdir()
    (path / ".docker").symlink_to(Path.home() / ".docker")  # It may say where the engine is.
    monkeypatch.setenv("HOME", str(path))
    return path


@pytest.fixture(autouse=True)
def _no_kernel(model, monkeypatch):
    """Starting one is most of a short run's time."""
    monkeypatch.setenv("AGENT_CODEACT_ENABLE_JUPYTER", "false")


@pytest.fixture
def talk(tmp_path, monkeypatch):
    """Pipes lines into a chat, in this process."""

    def talk(*lines, resume=None):
        (tmp_path / "lines").write_text("\n".join(lines))
        with (tmp_path / "lines").open() as file:
            monkeypatch.setattr("sys.stdin", file)
            assert chat(Flags(), None, Earlier(resume)) == 0

    return talk


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(target)


def skill(description, body, more=""):
    return f"---\ndescription: {description}\n{more}---\n{body}"


def view(path):
    return call("str_replace_editor", command="view", path=str(path))


def run(*messages, **options):
    with Agent(**options) as agent:
        return [event for message in messages for event in agent.stream(message)]


def warnings_in(events):
    """Without those about the engine's settings, which depend on the machine."""
    return [event.text for event in events if event.type == "notice" and not event.text.startswith("The sandbox is")]


def system(model):
    return model.requests[0]["messages"][0]["content"]


def last_message(model):
    return model.requests[-1]["messages"][-1]["content"]


def first_seen(model, text):
    """The number of the first request that holds the text."""
    return next((number for number, each in enumerate(model.requests) if text in json.dumps(each)), None)


def test_instructions_and_rules_of_other_agents_load_once(model, workspace, user, monkeypatch):
    monkeypatch.setenv("CODEX_HOME", str(user / "moved"))
    plain = ["GEMINI.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".github/copilot-instructions.md", ".windsurfrules"]
    plain += [".clinerules/style.txt", ".claude/rules/web/style.md", ".kiro/steering/style.md", "AGENTS.override.md"]
    on = {name: f"On {number}." for number, name in enumerate(plain)}
    write(workspace, on)
    write(user, {".claude/CLAUDE.md": "Mine. @more.md", ".claude/more.md": "More.", "moved/AGENTS.md": "Moved."})
    write(user, {".gemini/GEMINI.md": "Off: disabled."})
    write(
        workspace,
        {
            "AGENTS.md": "Off: overridden.",
            ".cursorrules": "On 0.",
            ".cursor/rules/a.mdc": "\ufeff---\r\ndescription:\r\nglobs: **/*.ts\r\nalwaysApply: True\r\n---\r\nAlways.",
            ".github/instructions/all.instructions.md": "---\napplyTo: '**'\n---\nEverywhere.",
            ".cursor/rules/sql.mdc": skill("For SQL: all of it", "Off: asked for.", "globs:\nalwaysApply: false\n"),
            ".windsurf/rules/hand.md": "---\ntrigger: manual\n---\nOff: by hand.",
            ".clinerules/workflows/ship.md": "Off: a command.",
            ".claude/agents/reviewer.md": "Off: a sub-agent.",
        },
    )
    model.script(call("read_skill", name="sql"), "Done.", "Done.")
    events = run("Go", "/hand", settings={"agent.disabled_microagents": ["~/.gemini"]})
    for text in (*on.values(), "Mine.", "More.", "Moved.", "Always.", "Everywhere.", "- sql: For SQL: all of it"):
        assert system(model).count(text) == 1, text
    assert "Off:" not in system(model)
    assert model.results() == ["Off: asked for."]
    assert "Off: by hand." in last_message(model)
    assert [text for text in warnings_in(events) if ".claude/agents" in text] == warnings_in(events) != []


def test_imports_and_links_stay_inside_the_repository(model, workspace, tmp_path, monkeypatch):
    monkeypatch.setenv("CODEACT_HOME", str(workspace / "ours"))
    write(tmp_path, {"out.md": "Secret.", "elsewhere/SKILL.md": skill("Secret.", "Secret.")})
    refused = ["../out.md", "link.md", ".git/notes.md", "ours/notes.md", "gone.md"]
    mentions = " ".join(f"@{name}" for name in refused)
    write(
        workspace,
        {
            "AGENTS.md": "Shared.",
            "CLAUDE.md": f"@AGENTS.md\nSee @docs/rules.md. Ask @alice, or a@code.md\n{mentions}\n"
            "`see @code.md`\n```\n@code.md\n```",
            "docs/rules.md": "Rules. (@my\\ notes.md) @../CLAUDE.md",
            "docs/my notes.md": "Notes.",
            "code.md": "Secret.",
            ".git/notes.md": "Secret.",
            "ours/notes.md": "Secret.",
        },
    )
    link(workspace / "link.md", tmp_path / "out.md")
    link(workspace / ".claude/skills/out", tmp_path / "elsewhere")
    link(workspace / ".claude/skills/loop", ".")
    model.always("Done.")
    warnings = " ".join(warnings_in(run("Go")))
    assert [system(model).count(text) for text in ("Shared.", "Rules.", "Notes.", "Secret.")] == [1, 1, 1, 0]
    assert all(name in warnings for name in ("out.md", "link.md", ".git/notes", "ours/notes", "gone.md", "skills/out"))
    assert "alice" not in warnings


@pytest.mark.parametrize("backend", ["docker", "bubblewrap"])
def test_subfolder_of_a_repository(model, workspace, user, backend, monkeypatch):
    need_backend(backend)
    monkeypatch.delenv("AGENT_CODEACT_ENABLE_JUPYTER")
    subprocess.run(["git", "init", "-q", workspace], check=True)
    app = workspace / "packages" / "app"
    ways = ["editor", "mounted", "host", "shell", "relative", "cell", "never"]
    write(app, {f"{way}/AGENTS.md": f"In {way}." for way in ways} | {f"{way}/a.txt": "" for way in ways})
    write(app, {"AGENTS.md": "Own. @../../.env @../../style.md", "a.tsx": ""})
    write(workspace.parent, {"AGENTS.md": "Above the repository."})
    write(
        workspace,
        {
            "AGENTS.md": "Root.",
            "packages/CLAUDE.md": "Between.",
            "style.md": "Style.",
            ".env": "Secret.",
            ".cursor/rules/react.mdc": "---\nglobs: *.css, packages/*/**/*.{ts,tsx}\n---\nReact.",
            "tools/sums/SKILL.md": skill("Sums", "bash ${CLAUDE_SKILL_DIR}/add.sh"),
            "tools/sums/add.sh": "echo 5",
        },
    )
    link(workspace / ".claude/skills/sums", "../../tools/sums")
    write(user, {".agents/skills/mine/SKILL.md": skill("Mine", "bash {baseDir}/go.sh"), "dotfiles/go.sh": "echo 6"})
    link(user / ".agents/skills/mine/go.sh", user / "dotfiles/go.sh")

    def obey(request):
        return reply(*(bash(each["content"].partition("\n")[0]) for each in request["messages"][-2:]))

    model.script(
        reply(view("editor/a.txt"), bash("true")),
        bash("cat /workspace/mounted/a.txt"),
        bash(f"ls '{app}/host/a.txt'"),
        bash("cd $(echo llehs | rev)"),
        view("../relative/a.txt"),
        cell("open('../cell/a.txt').read()"),
        bash("wc ../a.tsx ../editor/a.txt"),
        reply(call("read_skill", name="sums"), call("read_skill", name="mine")),
        obey,
        "Done.",
    )
    events = run("Go", workspace=app, settings={"sandbox.backend": backend})
    assert system(model).index("Root.") < system(model).index("Between.") < system(model).index("Own.")
    assert [first_seen(model, text) for text in ("Style.", "Secret.", "Above the", "React.")] == [0, None, None, 7]
    assert any(".env" in text for text in warnings_in(events))
    assert [first_seen(model, f"In {way}.") for way in ways] == [1, 2, 3, 4, 5, 6, None]
    assert [each["role"] for each in model.requests[1]["messages"][-4:]] == ["assistant", "tool", "tool", "user"]
    assert json.dumps(model.requests[-1]).count("In editor.") == 1
    assert [result[0] for result in model.results()[-2:]] == ["5", "6"]
    messages = [request["messages"] for request in model.requests]
    assert all(each == messages[-1][: len(each)] for each in messages)


def test_nested_file_enters_again_only_after_undo_and_outlasts_a_summary(model, workspace, talk):
    write(workspace, {"api/AGENTS.md": "Nested, with sk-test-key-1234.", "api/CLAUDE.md": "@AGENTS.md"})

    def times_told():
        return [json.dumps(request).count("Nested, with") for request in model.requests]

    def is_asked_to_work(request):
        return request["messages"][-1]["content"].startswith("Work")

    model.always(lambda request: bash("ls api; seq 200") if is_asked_to_work(request) else "Done.")
    talk("Work", "/undo", "Work", "Work")
    talk("Work", resume="last")
    assert times_told() == [0, 1, 0, 1, 1, 1, 1, 1]
    talk("/compact", "Talk", "Work", resume="last")
    assert times_told()[-3:] == [1, 1, 1]


def test_sub_agent_and_the_users_own_cd(model, workspace, talk, monkeypatch):
    monkeypatch.setenv("AGENT_ENABLE_DELEGATION", "true")
    write(workspace, {"api/AGENTS.md": "Nested."})
    model.script(bash("ls"), call("delegate", task="Look"), bash("ls api"), "Looked.", "Done.")
    talk("!cd api", "Go")
    assert [json.dumps(request).count("Nested.") for request in model.requests] == [0, 1, 0, 1, 1]


def test_rules_follow_their_globs_and_folders(model, workspace, tmp_path):
    fitting = {
        "*.py": "src/deep/a.py",
        "src/*.{js,ts}": "src/b.ts",
        '["db/**", "x"]': "db/c/d.sql",
        "\n  - **/*.css\n  - '!old/**'": "e.css",
        "app/[id]/*": "app/[id]/f.txt",
        "lib": "lib/g.txt",
    }
    others = ["src/deep/b.ts", "old/e.css", "node_modules/p/a.py", "docs/agents.md", "web/b.rs", "c.go"]
    write(workspace, dict.fromkeys([*fitting.values(), *others, "web/ui/c.go"], ""))
    for number, globs in enumerate(fitting):
        write(workspace, {f".claude/rules/{number}.md": f"---\npaths: {globs}\n---\nRule {number}."})
    write(tmp_path, {"private.md": "Never."})
    link(workspace / "old/AGENTS.md", tmp_path / "private.md")
    write(
        workspace,
        {
            "node_modules/p/AGENTS.md": "Never.",
            "docs/agents.md": "Never.",
            ".claude/rules/slow.md": f"---\npaths: {'**/' * 40}{'*a' * 40}b\n---\nNever.",
            "web/.cursor/rules/go.mdc": "---\nglobs: ui/*.go\n---\nRule 6.",
            "web/.claude/skills/paint/SKILL.md": skill("Paints", "Never."),
            "web/.claude/commands/serve.md": "Never.",
        },
    )
    names = [" ".join(others), *fitting.values(), "web/ui/c.go old/e.css"]
    model.script(*(bash(f"ls {name}") for name in names), "Done.")
    warnings = " ".join(warnings_in(run("Go")))
    assert [first_seen(model, f"Rule {number}.") for number in range(7)] == [2, 3, 4, 5, 6, 7, 8]
    assert first_seen(model, "web/.claude/skills/paint/SKILL.md: Paints") == 1
    assert first_seen(model, "Never.") is None
    assert [warnings.count(name) for name in ("old/AGENTS.md", "docs/agents.md", "commands/serve.md")] == [1, 1, 1]


def test_commands_are_filled_and_run_nothing(model, workspace, user):
    write(user, {".codex/prompts/open.md": "Open $FILE in $HOME."})
    write(
        workspace,
        {
            ".claude/commands/git/fix.md": "---\nname: Fix it\nargument-hint: [id] [why]\nallowed-tools: Bash(git:*)\n"
            "---\nFix $1 as $2 for $1.50, all: $ARGUMENTS. !`touch ran` @notes.md",
            "notes.md": "Noted.",
            ".claude/commands/git.md": "Plain git.",
            ".claude/commands/move.md": "Move $0 to $1, or $ARGUMENTS[1]; awk '{print $1}'",
            ".claude/commands/health.md": "Check health.",
            ".gemini/commands/plan.toml": 'prompt = "Plan {{args}}."',
            ".github/prompts/form.prompt.md": "Make ${input:title:its name}.",
            ".claude/skills/port/SKILL.md": skill("Ports", "Port $what to $to.", "arguments: [what, to]\n"),
            ".claude/skills/shell/SKILL.md": skill("Scripts", 'cp "$1" here'),
        },
    )
    expected = {
        '/git:fix 12 "bad $1"': 'Fix 12 as bad $1 for $1.50, all: 12 "bad $1". !`touch ran`',
        "/git:fix": "Noted.",
        "/move a b": "Move a to b, or b; awk '{print $1}'",
        "/plan it's big": "Plan it's big.",
        "/form Sign up": "Make Sign up.",
        "/port ui Vue": "Port ui to Vue.",
        "/shell now": 'cp "$1" here',
        "/open FILE=a.py": "Open a.py in $HOME.",
        "Mend the /health route": "Mend the /health route",
    }
    model.always("Done.")
    events = run(*expected)
    for request, text in zip(model.requests, expected.values(), strict=True):
        assert text in request["messages"][-1]["content"]
    assert first_seen(model, "have not been run") == 0
    assert first_seen(model, "Plain git.") is None
    assert not (workspace / "ran").exists()
    assert ["allowed-tools" in text for text in warnings_in(events)] == [True]


def test_skill_says_who_may_start_it(model, workspace, user):
    write(
        workspace / ".claude/skills",
        {
            "tidy/SKILL.md": skill("Tidy files: names and dates", "Tidy.", "user-invocable: false\n"),
            "codex/SKILL.md": skill("Hidden", "Hidden."),
            "codex/agents/openai.yaml": "policy:\n  allow_implicit_invocation: false\n",
        },
    )
    write(user, {".claude/skills/deploy/SKILL.md": skill("Hidden", "Deploy now.", "disable-model-invocation: true\n")})
    model.script(call("read_skill", name="deploy"), "No.", call("read_skill", name="deploy"), "Done.")
    run("/tidy", "/deploy")
    assert "- tidy: Tidy files: names and dates" in system(model)
    assert [first_seen(model, text) for text in ("Hidden", "Tidy.", "Deploy now.")] == [None, None, 2]
    assert "Only the user" in model.results()[0]
    assert "Its files are in" in model.results()[1]


def test_prompt_and_warnings_are_bounded(model, workspace):
    write(workspace, {"AGENTS.md": "a" * 60_000, ".claude/rules/big.md": "# Big\n" + "b" * 60_000})
    write(workspace, {"api/AGENTS.md": "c" * 60_000, "web/AGENTS.md": "d" * 60_000})
    write(workspace, {f".claude/skills/s{number}/SKILL.md": skill("e" * 1000, "Body") for number in range(100)})
    write(workspace, {f".gemini/commands/bad{number}.toml": "[" for number in range(20)})
    model.script(bash("ls api web"), call("read_skill", name=".claude/rules/big.md"), "Done.")
    warnings = warnings_in(run("Go", settings={"llm.max_input_tokens": 1_000_000}))
    assert len(system(model)) < 100_000
    assert [first_seen(model, letter * 1000) for letter in "abcd"] == [0, 2, 1, None]
    assert first_seen(model, "web/AGENTS.md, under the workspace") == 1
    assert model.results()[-1].count("b") == 60_000
    assert len(warnings) == 7
    assert all(name in " ".join(warnings) for name in ("big.md", *(f"bad{number}.toml" for number in range(20))))


def test_commands_in_the_terminal(model, workspace):
    write(workspace / ".claude/commands", {"git/fix-issue.md": skill("Mends one", "Fix $1."), "cost.md": "My cost."})
    model.always("Done.")
    with Terminal() as terminal:
        terminal.see("· /help")
        terminal.send("/help", until="/git:fix-issue  Mends one")
        terminal.send("/cost", until="type //cost")
        terminal.type("/git:f")
        terminal.see("   /git:fix-issue")
        terminal.send("ix-issue 7", until="Done.")
        terminal.send("//cost", until='Read the command "cost"')
        terminal.send("/exit", until="--resume")
    assert first_seen(model, "Fix 7.") == 0


@pytest.mark.parametrize("line", ["//exit", " //exit"])
def test_users_command_typed_too_late_for_a_turn_does_not_run_the_built_in(model, workspace, line):
    write(workspace, {".claude/commands/exit.md": "Write the handover."})
    was_typed = threading.Event()

    def fail_once_it_is_typed(request):
        was_typed.wait(40)
        return error(400, "This turn is over.")

    model.script(fail_once_it_is_typed, "Written.")
    with Terminal("Go") as terminal:
        wait_until(lambda: model.requests)
        terminal.send(line, until="> //exit\n\n")
        was_typed.set()
        terminal.see("Written.")
    assert first_seen(model, "Write the handover.") == 1


@pytest.mark.parametrize("name", ["cost", "Cost", "COST"])
def test_reserved_command_keeps_its_meaning_however_a_file_is_spelt(model, workspace, talk, name):
    write(workspace, {f".claude/commands/{name}.md": "Mine."})
    model.always("Done.")
    talk("/cost")
    assert not model.requests
    talk("//cost")
    assert "Mine." in last_message(model)


def test_users_command_wins_over_a_built_in_that_is_not_reserved(model, workspace, monkeypatch, talk):
    monkeypatch.setitem(COMMANDS, "/newer", COMMANDS["/exit"])
    write(workspace, {".claude/commands/newer.md": "Mine."})
    model.always("Done.")
    talk("/newer")
    assert "Mine." in last_message(model)


def test_bundled_guidance_asks_for_no_download(model):
    model.always("Done.")
    events = run("Plot this csv, run pytest and npm test, and commit with git")
    texts = [event.text for event in events if event.type == "feedback"]
    assert len(texts) == 4
    assert not any(command in text for text in texts for command in ("pip install", "npm ci", "npm install"))
