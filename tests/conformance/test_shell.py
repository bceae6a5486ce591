import asyncio
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from codeact import Sandbox
from tests.support.cancelling import cancel_when
from tests.support.commands import wait_until

POLLING = """printf 'go on? '
python -c 'import select; p = select.{}(); p.register(0, 1); p.poll(); print("got", input())'"""
CURSES = """python -c 'import curses
keys = curses.wrapper(lambda screen: [screen.getkey() for _ in range(3)])
print("got", *keys)'"""
# The child prints, so once the word has arrived a signal cannot fall between the shell's fork and its exec.
SLEEPER = "sh -c 'echo began; exec sleep 900'"
UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"
# Like pytest, it answers an interrupt by cleaning up and exiting with a status of its own.
TIDY_PROGRAM = f"sh -c 'trap \": > tidied; exit 2\" INT; : > began; {UNTIL_GO}'"
# Each is silent for three times the quiet timeout, and shows only one sign of work.
BUSY_JOBS = {
    "computing": "timeout --foreground 1.8 bash -c 'while :; do :; done' | tail",
    "awaited": "timeout 1.8 bash -c 'while :; do :; done' & wait",
    "writing": "python -c 'import time\nfor _ in range(18): print(400 * \"x\"); time.sleep(0.1)' >/dev/null",
    "children": "for n in $(seq 18); do sleep 0.1; done",
    "download": "python -c 'from urllib.request import urlopen; urlopen(\"http://host.docker.internal:{port}\").read()'",
    "tool": "python -c 'from codeact_tools import slow; slow()'",
}


class SlowDownload(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        for _ in range(18):
            self.wfile.write(b"x" * 1000)
            time.sleep(0.1)


def slow() -> None:
    """Take a while."""
    time.sleep(1.8)


def outcome(result):
    return result.output, result.exit_code


def start(box, command, until="began"):
    """Start a command, and return the first result whose output has the text `until`. The command must still run."""
    deadline = time.monotonic() + 60
    result = box.bash(command, timeout=0.05)
    while result.state == "running" and until not in result.output:
        assert time.monotonic() < deadline, f"The command never printed {until!r}."
        result = box.bash("", timeout=0.05)
    assert (result.state, result.exit_code) == ("running", -1), result.text
    return result


def test_result_is_output_then_status(box):
    assert box.bash("echo hi; echo there >&2; (exit 4)").text == "hi\nthere\n[Command finished with exit code 4]"
    assert box.bash("echo $?").text == "4\n[Command finished with exit code 0]"


def test_state_lasts_and_a_new_directory_is_named_once(box):
    assert box.bash("mkdir sub; cd sub; x=1; f() { echo f$x; }").notes[0].endswith("/sub")
    assert box.bash("f; test -t 0 -a -t 1").text == "f1\n[Command finished with exit code 0]"


@pytest.mark.parametrize(
    "content", ["all:\n\tgcc\t-o 'x' $y !! \\\n", "\tline é with tabs\t\n" * 10_000], ids=["tabs", "200kB"]
)
def test_here_document_arrives_byte_for_byte(box, folder, content):
    assert box.bash(f"cat > out <<'END'\n{content}END").exit_code == 0
    assert (folder / "out").read_bytes() == content.encode()


def test_long_single_line(box, folder):
    assert box.bash(f"printf %s {'x' * 200_000} > out").exit_code == 0
    assert (folder / "out").read_text() == "x" * 200_000


@pytest.mark.parametrize(
    ("script", "output"),
    [
        ("echo a\necho b", "a\nb\n"),
        ("sleep 1 &\necho b", "b\n"),
        ("echo a # comment", "a\n"),
        ("case x in\n x) echo a;;\nesac", "a\n"),
        ('echo "hi!" !$', "hi! !$\n"),
        ("printf a", "a"),
        ("# nothing", ""),
    ],
)
def test_runs_as_a_script_would(box, script, output):
    assert outcome(box.bash(script)) == (output, 0)


@pytest.mark.parametrize("script", ['echo "unclosed', "if true; then", "echo $(", "echo `a", "( (", "a=(1", "[[ a"])
def test_syntax_error_is_immediate(box, script):
    assert box.bash(script).exit_code in (1, 2)
    assert outcome(box.bash("echo next")) == ("next\n", 0)


@pytest.mark.parametrize(
    ("script", "status"), [("set -eu; ls /absent", 2), ("exit 3", 3), ("kill -9 $$", 137), ("exec true", 0)]
)
def test_shell_that_exits_restarts_in_its_directory(box, script, status):
    directory = box.bash("mkdir sub; cd sub; pwd").output
    result = box.bash(script)
    assert result.exit_code == status
    assert "shell exited" in result.text
    assert outcome(box.bash("pwd")) == (directory, 0)


def test_directory_at_exit_is_kept(box):
    box.bash("mkdir sub; cd sub; exit 1")
    assert box.bash("pwd").output.endswith("/sub\n")


def test_shell_killed_between_commands(box):
    pid = int(box.bash("echo $$").output)
    box.python(f"import os, time\nos.kill({pid}, 9)\nwhile os.path.exists('/proc/{pid}'): time.sleep(0.01)")
    result = box.bash("echo next")
    assert outcome(result) == ("next\n", 0)
    assert "had exited" in result.text


@pytest.mark.parametrize(
    "change",
    [
        "PS1='> '; PS2=x; PS0=y; PROMPT_COMMAND='echo noise; false'",
        "set -euo pipefail -C -f -o posix",
        "set -o vi; set -H -o history; set +m",
        "trap '' INT; trap false ERR; trap - EXIT",
        "exec >/dev/null 2>&1 </dev/null",
        "exec 0<&- 1>&- 2>&-",
        'for n in $(seq 3 255); do eval "exec $n>&-"; done',
        "printf() { :; }; source() { :; }; alias builtin=false",
        "PATH=; IFS=0123456789; unset PWD; umask 777",
        "stty raw echo tostop",
        "exec bash --norc",
        "break; continue; return 0",
        'rmdir "$PWD"',
    ],
)
def test_changing_the_shell_breaks_nothing(box, change):
    assert box.bash(change).exit_code != -1
    assert outcome(box.bash("echo next; (exit 7)")) == ("next\n", 7)
    assert outcome(box.bash("echo again")) == ("again\n", 0)


@pytest.mark.parametrize("tracing", ["set -x", "set -v", "trap 'echo step' DEBUG"])
def test_tracing_shows_nothing_of_ours(box, tracing):
    box.bash(tracing)
    result = box.bash("(exit 5)")
    assert result.exit_code == 5
    assert "builtin" not in result.output


def test_no_pager_or_editor_takes_the_terminal(box):
    commit = "commit refs/heads/main\\ncommitter A <a@b> 1 +0000\\ndata 2\\nm\\n\\n"
    box.bash(f"git init -qb main; for n in $(seq 300); do printf '{commit}'; done | git fast-import --quiet")
    result = box.bash("git log --oneline")
    assert (result.output.count("\n"), result.exit_code) == (300, 0)
    result = box.bash("git -c user.name=A -c user.email=a@b commit --allow-empty")
    assert "empty commit message" in result.output
    assert box.bash("man ls").exit_code != -1


@pytest.mark.parametrize(
    "question",
    [
        "read -p 'go on? ' r; echo \"got $r\"",
        "read -t 100 -p 'go on? ' r; echo \"got $r\"",
        "python -c \"print('got', input('go on? '))\"",
        "python -c \"import getpass; print('got', getpass.getpass('go on? '))\"",
        POLLING.format("poll"),
        POLLING.format("epoll"),
    ],
)
def test_question_comes_back_and_takes_an_answer(box, question):
    asked = box.bash(question)
    assert outcome(asked) == ("go on? ", -1)
    assert asked.state == "waiting_for_input"
    assert "waiting for input" in asked.text
    answered = box.bash("y", is_input=True)
    assert (answered.output.strip(), answered.exit_code) == ("got y", 0)


def test_silence_is_not_taken_for_a_question(box):
    assert outcome(box.bash("sleep 0.7 | cat; echo done")) == ("done\n", 0)


def test_long_input_and_end_of_file(box, folder):
    box.bash("cat > out")
    assert box.bash("x" * 20_000, is_input=True).exit_code == -1
    assert box.bash("C-d").exit_code == 0
    assert (folder / "out").read_text() == "x" * 20_000 + "\n"


def test_named_keys(box):
    box.bash("stty raw; head -c 4 | od -An -tx1")
    box.bash("ESC", is_input=True)
    assert box.bash("UP", is_input=True).output.split() == ["1b", "1b", "5b", "41"]


def test_cursor_keys_reach_a_curses_program(box):
    box.bash(CURSES)
    box.bash("DOWN")
    box.bash("HOME")
    assert "got KEY_DOWN KEY_HOME KEY_END" in box.bash("END").output


@pytest.mark.parametrize(
    ("earlier", "switch", "sent"),
    [
        (":", r"printf '\e[?1049;'; sleep 0.05; printf '1h'", "OA"),
        (":", r"printf '\e[?1h\e[?1l\e[?12h'", "[A"),
        (r"printf '\e[?1h'", ":", "[A"),
    ],
    ids=["split code", "switched back", "left on by another command"],
)
def test_cursor_keys_follow_the_mode(box, earlier, switch, sent):
    box.bash(earlier)
    box.bash(f"{switch}; read -rn 3 key; echo ${{key:1}}")
    assert box.bash("UP").output.strip() == sent


def test_unread_input_does_not_reach_the_next_command(box):
    box.bash("read a")
    box.bash("one\ntwo", is_input=True)
    assert box.bash("read b").state == "waiting_for_input"


def test_timeout_leaves_it_running_and_nothing_is_typed_into_it(box, folder):
    assert start(box, f"echo a; {UNTIL_GO}; echo b", until="a\n").output == "a\n"
    refused = box.bash("touch oops")
    assert refused.is_error
    assert "still running" in refused.text
    (folder / "go").touch()
    assert outcome(box.bash("")) == ("b\n", 0)
    assert not (folder / "oops").exists()


def test_command_that_ended_unseen_is_still_reported(box, folder):
    def is_next_command_accepted():
        results.append(box.bash("echo new"))
        return not results[-1].is_error

    results = []
    assert box.bash(f"{UNTIL_GO}; echo late; false", timeout=0.05).state == "running"
    (folder / "go").touch()
    wait_until(is_next_command_accepted)
    assert re.fullmatch(r"late\n+\[.*status 1\]\nnew\n", results[-1].output)


def test_quiet_timeout_yields_to_a_chosen_timeout(backend, tmp_path):
    with Sandbox(tmp_path, backend=backend, settings={"sandbox.quiet_timeout": 0.3}) as box:
        assert box.bash("sleep 0.8", timeout=30).exit_code == 0
        assert "silent for 0.3 s" in box.bash("sleep 900").text


def test_only_an_idle_job_returns_early(isolating, tmp_path):
    async def run(command, earlier=":"):
        settings = {"sandbox.quiet_timeout": 0.6, "sandbox.allow_hosts": [f"127.0.0.1:{port}"]}
        async with Sandbox(tmp_path, backend=isolating, tools=[slow], settings=settings) as box:
            await box.acall("execute_bash", command=earlier)
            await all_started.wait()  # A sandbox that is still starting would starve the others' jobs.
            return await box.acall("execute_bash", command=command)

    async def run_all():
        idle = run("python -m http.server -b 127.0.0.1 0", earlier="while :; do sleep 0.1; done &")
        return await asyncio.gather(idle, *(run(job.format(port=port)) for job in BUSY_JOBS.values()))

    all_started = asyncio.Barrier(1 + len(BUSY_JOBS))
    with ThreadingHTTPServer(("127.0.0.1", 0), SlowDownload) as server:
        port = server.server_port
        threading.Thread(target=server.serve_forever, daemon=True).start()
        idle, *busy = asyncio.run(run_all())
        server.shutdown()
    assert "idle and silent" in idle.text
    assert {name: each.exit_code for name, each in zip(BUSY_JOBS, busy, strict=True)} == dict.fromkeys(BUSY_JOBS, 0)


def test_input_with_nothing_running_is_not_run(box, folder):
    assert box.bash("touch oops", is_input=True).is_error
    assert not (folder / "oops").exists()


@pytest.mark.parametrize("key", ["C-c", "ctrl+c"])
@pytest.mark.parametrize(
    "script",
    [SLEEPER, "echo began; while :; do :; done", f"while :; do {SLEEPER}; done; echo on"],
    ids=["child", "loop", "child in a loop"],
)
def test_interrupt_keeps_shell_and_servers(box, script, key):
    box.bash("x=kept; sleep 900 & server=$!")
    start(box, script)
    result = box.bash(key)
    assert (result.output.strip(), result.exit_code) == ("", 130)
    assert outcome(box.bash("kill -0 $server && echo $x")) == ("kept\n", 0)


def test_second_interrupt_ends_a_child_that_ignores_the_first(box, folder):
    box.bash("x=kept; sleep 900 & server=$!")
    assert box.bash("bash -c 'trap \"\" INT; read'\ntouch oops").state == "waiting_for_input"
    assert box.bash("C-c").exit_code == -1
    assert box.bash("C-c").exit_code in (130, 137)
    assert outcome(box.bash("kill -0 $server && echo $x")) == ("kept\n", 0)
    assert not (folder / "oops").exists()


def test_suspend(box):
    start(box, SLEEPER)
    assert box.bash("C-z").exit_code == 148
    assert "Stopped" in box.bash("jobs").output


def test_reset_gives_a_fresh_shell(box):
    start(box, f"x=1; {SLEEPER}")
    assert outcome(box.bash("echo ${x-unset}", reset=True)) == ("unset\n", 0)


def test_cancelling_stops_the_command(box, folder):
    command = "x=kept; sh -c ': > began; exec sleep 900'"
    cancel_when((folder / "began").exists, box.acall("execute_bash", command=command))
    assert box.bash("echo $x").output.strip() == "kept"


@pytest.mark.parametrize("script", ["{}; touch oops", "{} || touch oops", "for n in 1 2; do {}; touch oops; done"])
def test_cancelling_skips_what_follows_a_program_that_handles_the_interrupt(box, folder, script):
    command = "x=kept; " + script.format(TIDY_PROGRAM)
    cancel_when((folder / "began").exists, box.acall("execute_bash", command=command))
    assert outcome(box.bash("echo $x")) == ("kept\n", 0)
    assert (folder / "tidied").exists()
    assert not (folder / "oops").exists()


@pytest.mark.parametrize("action", ["exit 1", "echo cleanup"])
def test_cancelling_does_not_set_off_the_shells_trap(box, folder, action):
    command = f"x=kept; trap '{action}' INT; for n in 1 2; do sh -c ': > began; {UNTIL_GO}'; touch oops; done"
    cancel_when((folder / "began").exists, box.acall("execute_bash", command=command))
    assert outcome(box.bash("echo $x")) == ("kept\n", 0)
    assert not (folder / "oops").exists()


def test_cancelling_interrupts_a_program_that_began_after_the_signal(box, folder):
    """The shell's trap stands for a signal that falls between two programs."""
    command = f"trap : INT; sh -c 'trap exit INT; : > first; {UNTIL_GO}'; {TIDY_PROGRAM}"
    cancel_when((folder / "first").exists, box.acall("execute_bash", command=command))
    assert (folder / "tidied").exists()


@pytest.mark.parametrize(
    ("script", "shown"),
    [
        (r"printf 'a\377b'", "a\ufffdb"),
        (r"printf '\303'; sleep 0.1; printf '\251'", "é"),
        (r"for n in 1 50 100; do printf '\r%s%%' $n; done", "100%"),
        (r"printf '\e[31mred\e[0m\e]0;title\a\n'", "red\n"),
        (r"printf 'a 1\nb 1\n\e[2Aa 2\n\e[Kb\n'", "a 2\nb\n"),
        (r"printf 'kept\n%-160s%-160s\r\e[2K\e[1A\e[2Kdone\n' first second", "kept\ndone\n"),
        (r"printf 'kept\n表%158sbar\r\e[2K\e[1A\e[2Kdone\n'", "kept\ndone\n"),
    ],
)
def test_output_is_what_a_terminal_shows(box, script, shown):
    assert box.bash(script).output == shown


@pytest.mark.parametrize(
    ("script", "hides_data"),
    [
        (r"printf 'alice,30\r\n' | awk -F, '{print $2, $1}'", True),
        (r"printf 'name,age\ralice,30\r'", True),
        (r"printf 'one\0two\0'", True),
        (r"printf 'name,age\r\nalice,30\r\n'", False),
        (r"printf 'Loading 5%%\rLoading 100%%\n'", False),
        (r"printf '\rstep 1\rstep 2\n'", False),
    ],
)
def test_data_that_control_characters_hide_is_pointed_out(box, script, hides_data):
    assert ("cat -v" in box.bash(script).text) == hides_data
    assert "cat -v" not in box.bash("echo plain").text


def test_strict_mode_lasts_for_one_command(box):
    assert box.bash("set -euo pipefail; false | true; echo reached").exit_code == 1
    assert box.bash("seq 100000 | grep -q 1 && echo found$UNSET").output == "found\n"


def test_character_split_across_two_results(box):
    assert box.bash(r"printf 'a\303'; read; printf '\251'").output == "a"
    assert box.bash("ENTER").output == "é"


@pytest.mark.parametrize("count", [20_000, 400_000])
def test_long_output_keeps_its_ends_and_names_a_file(box, count):
    output = box.bash(f"seq {count}").output
    assert len(output) <= 30_000
    assert output.startswith("1\n2\n")
    assert output.endswith(f"\n{count}\n")
    path = re.search(r"whole output is in (\S+)", output)[1]
    assert box.bash(f"seq {count} | cmp - {path}").exit_code == 0


def test_100_megabytes_take_bounded_disk(box):
    result = box.bash("echo first; yes | head -c 100000000; echo last")
    assert (result.output[:6], result.output[-5:], result.exit_code) == ("first\n", "last\n", 0)
    path = re.search(r"bytes are in (\S+)", result.output)[1]
    assert int(box.bash(f"wc -c < {path}").output) == 32 * 2**20


def test_endless_output(box):
    result = start(box, "yes", until="cut from")
    assert len(result.output) <= 30_000
    assert box.bash("C-c").exit_code == 130


def test_orphans_leave_no_zombies(box, isolating):
    def zombies():
        return box.bash("grep -ls '^State:.Z' /proc/[0-9]*/status").output

    pids = box.bash("for n in $(seq 40); do (sleep 900 & echo $!); done").output.split()
    assert len(pids) == 40
    assert box.bash(f"kill -9 {' '.join(pids)}").exit_code == 0
    wait_until(lambda: set(pids).isdisjoint(box.bash("ls /proc").output.split()))  # A zombie stays listed there.
    wait_until(lambda: not zombies())


def test_nul_byte_is_refused(box):
    assert "NUL" in box.bash("echo a\0b").text
