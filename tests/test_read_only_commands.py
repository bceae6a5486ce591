"""Commands that plainly only read need no approval in a sandbox, and rules keep their meaning beside them."""

import itertools
import random
import shutil
import subprocess

import pytest

from codeact import Agent, Call, Observation
from codeact.approval_rules import covers, rules_for
from codeact.cli.flags import Flags, interactive_defaults
from codeact.testing import ScriptedModel, call
from tests.support.needs import need_backend

READING = r"""
ls | head
ls -la *.py src/[ab]?.txt ~ 2>/dev/null || echo "none"
cd src && wc -l *.py | sort -rn | head -5; pwd
cat 'a b' "c d" e\ f 2>&1 | tail -n +3 | nl -ba
which python >/dev/null 2>&1 && echo 'costs $(nothing)' > /dev/null
grep -rnE "^def \w+\(|a\|b$" --include=*.py . | cut -d: -f1 | sort -u | uniq -c
rg -n -C3 --glob '*.py' -tpy 'a|b' src/*.py
find . -maxdepth 2 \( -name '*.py' -o -iname "*.md" \) ! -path './.git/*' -mtime -7 -print
sed -n '1,20p' a src/*.py
sed -n "/^class A/,\$p;3q" a
sort -t, -k2,2nr a | tr a-z A-Z | uniq -d
uniq -c a
tree -L 2 -I node_modules; du -sh *; df -h; stat -c %s a; file -b a; diff -ru a b
git status --short && git --no-pager diff --stat HEAD~1 -- src/*.py
git -C src log --oneline -5 --format='%h %s' @{u}..HEAD
git show HEAD^:a; git blame -L 1,5 a; git ls-files -o; git rev-parse --abbrev-ref HEAD
git branch; git branch -avv; git branch --list 'fix*'; git remote -v; git stash list; git tag -l; git grep -n a
echo é 日本 a#b
""".strip().splitlines()

NOT_READING = r"""
ls; rm a
ls | tee a
ls | xargs rm
ls &
./ls
l?
A=b ls
PATH=.; ls
env ls
time ls
! ls
(ls)
{ ls; }
ls() { rm a; }
if ls; then ls; fi
ls $(rm a)
ls "$(rm a)"
ls `rm a`
ls "`rm a`"
ls <(rm a)
ls $A
ls "${A@P}"
ls "$[A]"
ls $'a'
ls > a
ls >> a
ls >&a
ls >&1a
ls 2>/dev/null/../../a
ls >/dev/null'x'
ls 2>&1 > a
cat < a
cat <<< a
echo {PATH}>/dev/null
sort 2>/dev/null -o a
sort >/dev/null a -o a
ls # comment
ls 'a
ls &&
printf -v PATH .
test -v 'a[$(rm a)]'
find . -delete
find . -exec rm '{}' \;
find . -execdir rm a +
find . -fprint a
find . -fls a
find . -de\lete
find . "-del"'ete'
find . {-delete,}
find *
find . -name ""*
find . -del?te
find . [-]delete
sort -o a b
sort -uoa b
sort --out=a b
sort --compress-program=sh a
sort -t -- -o a
sort -- *
uniq a b
uniq - b
uniq a -c
uniq -- -c -d
uniq src/*
tree -o a
tree -Lo 1 a
tree -R -L 1
file -C
file -z a
diff -l a b
rg --pre sh a
rg --pre=sh a
rg -e -- --pre sh
rg --hostname-bin=sh a
rg -nz a
sed -i 1p a
sed -ni 1p a
sed -n 1p a -i
sed -n 1p a --in
sed -n 1p -e 'w b' a
sed -n 1p *
sed -n '1w b' a
sed -n '1p;e rm a' a
sed 's/a/b/e' a
sed -n '/[/p;/]/w b/p' a
sed -n /a*/p a
sed -f 1p a
git
git -c core.pager=sh log
git -p status
git --git-dir=a status
git --exec-path=. status
git -C * status
git -C status push
git diff --output=a
git log --outp a
git diff --ext-diff
git log --help
git log --format=%G?
git log '--format=%GG'
git diff *
git grep -Osh a
git branch a
git branch -v a
git branch -vD a
git branch --sort --list a
git branch --list -D a
git tag a
git stash
git remote update
git checkout a
""".strip().splitlines()

# On these the parser, or a reader, may see other commands than bash does.
MISLEADING = [
    "ls\nrm a",
    "ls\n\\rm a",
    "ls | wc | wc\nrm a && ls",
    "find . -del\\\nete",
    'echo "$\\\n(rm a)"',
    "ls\rrm a",
    "ls \\ #; rm a",
    "ls\N{NO-BREAK SPACE}#; rm a",
    "ls\N{EM SPACE}a",
    "ls\0",
    "find \ufffddelete",
    "find \ud800delete",
    "sed -n '1p\nw b' a",
    "cat <<EOF\n$(rm a)\nEOF",
]


def shell(command, **arguments):
    return Call(id="1", name="execute_bash", arguments={"command": command, **arguments})


def passes(command, *rules, allow_read_only=True):
    return covers([f"execute_bash: {rule}" for rule in rules], shell(command), allow_read_only=allow_read_only)


@pytest.mark.parametrize("command", [*READING, "ls\n\npwd |\n  wc\n", "ls | wc | wc\nls && pwd"])
def test_reading_passes(command):
    assert passes(command)
    assert not passes(command, allow_read_only=False)


@pytest.mark.parametrize("command", [*NOT_READING, *MISLEADING], ids=ascii)
def test_anything_else_is_asked_about(command):
    assert not passes(command)


@pytest.mark.parametrize("argument", ["is_input", "reset"])
def test_typing_and_resetting_are_asked_about(argument):
    assert not covers(["execute_bash: ls"], shell("ls", **{argument: True}), allow_read_only=True)


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("git commit -m 'a; b' && git push", ["git commit -m 'a; b'", "git push"]),
        ("rm *.pyc a", ["rm '*.pyc' a"]),
        ("CI=1 make |& tee log", ["CI=1 make", "tee log"]),
        ('export A="b c"; unset B', ["export 'A=b c'", "unset B"]),
        ("serve & sleep 1", ["serve", "sleep 1"]),
        ("[ -f a ] || make", ["'[' -f a ']'", "make"]),
        ("if make; then ls; fi", ["if make", "then ls", "fi"]),
    ],
)
def test_stored_rules_keep_their_meaning(command, rules):
    assert rules_for(shell(command)) == [f"execute_bash: {rule}" for rule in rules]
    assert passes(command, *rules, allow_read_only=False)
    assert passes(command, *rules)
    assert not passes(command, *rules[1:])


def test_rule_covers_no_more_than_before():
    assert not passes("""awk 'BEGIN { system("rm a") }'""", "awk *")
    assert not passes("make > a", "make *")
    assert not passes("make 2>&1", "make *", allow_read_only=False)
    assert not passes("make | wc | wc\nrm a && make", "make *", "wc *", allow_read_only=False)


@pytest.mark.parametrize(
    ("command", "rules"),
    [
        ("cd src && pytest -q 2>&1 | grep -v '^$' | tail", ["pytest -q"]),
        ("ls; echo make | cat |\n sh | head", ["echo make", "cat", "sh"]),
        ("ls & make", ["ls", "make"]),
    ],
)
def test_always_saves_only_the_parts_that_need_a_rule(command, rules):
    assert rules_for(shell(command), allow_read_only=True) == [f"execute_bash: {rule}" for rule in rules]
    assert passes(command, *rules)
    assert not passes(command, *rules[1:])


@pytest.mark.parametrize(
    ("backend", "is_interactive", "is_asked"),
    [("bubblewrap", True, False), ("bubblewrap", False, True), ("none", True, True)],
)
def test_reading_passes_only_in_a_sandbox_and_where_it_is_switched_on(workspace, backend, is_interactive, is_asked):
    need_backend(backend)
    (workspace / "notes.txt").touch()
    flags = Flags(sandbox=backend, persist=False, set=["security.confirmation_mode=true"])
    defaults = interactive_defaults(flags.configure().settings) if is_interactive else None
    hidden_in_the_middle = f"echo '{'a' * 600_000}'; rm notes.txt; echo '{'a' * 600_000}'"
    commands = ["ls | head", "rm notes.txt", hidden_in_the_middle]
    model = ScriptedModel(*(call("execute_bash", command=command) for command in commands), "Done.")
    asked = []

    def deny(call):
        asked.append(call.arguments["command"][:9])
        return False

    with Agent(**flags.agent_arguments(defaults) | {"model": model}, approve=deny) as agent:
        outputs = [event.text for event in agent.stream("Go") if isinstance(event, Observation)]
    assert asked[-2:] == ["rm notes.", "echo 'aaa"]
    assert ("ls | head" in asked) == is_asked
    assert ("notes.txt" in outputs[0]) != is_asked


PROGRAMS = ["ls", "cat", "echo", "find .", "sort", "uniq", "sed -n", "sed -n 1p", "git diff", "git branch", "git tag"]
ARGUMENTS = [
    *("a", "b", "new", "marker", "1p", "'1w new'", "'1e marker'", "*", "./*", "?o*", "--", "-", "-n", "-c", "-v"),
    *("-o", "-i", "-delete", "--list", "--output=new", "'; marker'", '"$(marker)"', "2>&1", ">/dev/null", "> new"),
]
NOISE = [*" \t\n\r\\'\"#$`;&|<>(){}[]=!\N{NO-BREAK SPACE}", "\\\n", "\\ ", "''", "\nmarker", ";marker ", "\n\\marker"]


def generated_command(generator):
    text = ""
    for separator in ["", *generator.choices([" | ", " | ", " && ", " || ", "; ", "\n"], k=generator.randrange(4))]:
        words = [generator.choice(PROGRAMS), *generator.choices(ARGUMENTS, k=generator.randrange(4))]
        text += separator + " ".join(words)
    for noise in generator.choices(NOISE, k=generator.randrange(4)):
        place = generator.randint(0, len(text))
        text = text[:place] + noise + text[place:]
    return text


def contents(folder):
    """Return every file but git's index, whose record of file times any git command may refresh."""
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != "index"}


def test_what_passes_changes_nothing_in_bash(tmp_path):
    programs = tmp_path / "programs"
    programs.mkdir()
    for name in ("ls", "cat", "find", "sort", "uniq", "sed", "git"):
        (programs / name).symlink_to(shutil.which(name))
    folder = tmp_path / "folder"
    folder.mkdir()
    for name in ("a", "b", "-delete", "-i", "-onew", "--output=new"):
        (folder / name).write_text("2\n1\n1\n")
    variables = {"PATH": str(programs), "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C"}
    bash = shutil.which("bash")

    def run(command):
        # Any program that is not on the PATH, such as `marker`, leaves a mark.
        script = f"command_not_found_handle() {{ : > ~/marked; }}\n{command}"
        subprocess.run([bash, "-c", script], cwd=folder, env=variables, input=b"", capture_output=True, timeout=20)

    run("git init -q --template= && git add . && git -c user.name=a -c user.email=a@b.c commit -qm first")
    before = contents(folder)
    generator = random.Random(0)
    passing = (command for _ in range(20_000) if passes(command := generated_command(generator)))
    for command in itertools.islice(passing, 200):
        run(command)
        assert contents(folder) == before, command
    for command in ("sort a ?o*", "git branch new", "ls\n\\marker"):
        run(command)
        assert contents(folder) != before, f"The test would not notice {command!r}."
        before = contents(folder)
