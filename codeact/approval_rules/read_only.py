"""Judges whether a command plainly only reads, from its words alone.

A program that has an option to write or to run something gets a list of the options that do neither. Every word that
begins with a dash must be on that list, even one that is another option's value or follows `--`. So nothing here
depends on knowing which words a program takes as values.
"""

import re
from collections.abc import Callable, Sequence

from codeact.approval_rules.parsing import Word

Check = Callable[[Sequence[Word]], bool]
"""Tells whether a program only reads when it is given these arguments."""


def is_read_only(words: Sequence[Word]) -> bool:
    """Tell whether the command is a well-known program, with arguments that let it neither write nor run another."""
    return _passes(_PROGRAMS, words)


def _passes(checks: dict[str, Check], words: Sequence[Word]) -> bool:
    check = checks.get(words[0].source) if words else None
    return check is not None and check(words[1:])


def _any_arguments(arguments: Sequence[Word]) -> bool:
    return True


def _options(short: str, long: str = "") -> Check:
    """Allow any operands, and the options that match: `short` after one dash, or a word of `long` after two."""
    allowed = re.compile("|".join(["-", "--", f"-(?:{short})", *(f"--{name}(?:=.*)?" for name in long.split())]))

    def is_allowed(word: Word) -> bool:
        if word.is_glob:
            return word.text[0] not in "-*?["  # `*` would find a file that is named `-delete`.
        return not word.text.startswith("-") or allowed.fullmatch(word.text) is not None

    return lambda arguments: all(is_allowed(word) for word in arguments)


def _form(pattern: str) -> Check:
    """Allow only arguments that match the pattern as a whole, where each is followed by a line's end.

    This is for programs that give an operand its meaning by its place, which a glob could shift.
    """
    allowed = re.compile(pattern)

    def check(arguments: Sequence[Word]) -> bool:
        if any(word.is_glob or "\n" in word.text for word in arguments):
            return False
        return allowed.fullmatch("".join(f"{word.text}\n" for word in arguments)) is not None

    return check


_OPERAND = r"(?:[^-\n].*\n)"
# A bracket in a regular expression could hide the slash that seems to end it.
_SED_ADDRESS = r"(?:\+?[0-9]+|\$|/(?:[^/\\\[\n]|\\[^c\n])*/)"
_SED_PRINT = rf"{_SED_ADDRESS}(?:,{_SED_ADDRESS})?[pq]"

_git_query = _options(
    r"[a-zA-Z0-9]+|[SGL].*",
    """abbrev abbrev-commit abbrev-ref after ahead-behind all all-match always author before branch branches cached
    check color committer count date decorate deleted diff-filter dirty exclude-standard exit-code find-renames
    first-parent follow (format|pretty)(?!.*%G) full-history git-dir graph grep ignore-all-space ignore-space-change
    ignored is-ancestor is-inside-work-tree left-right long max-count merge-base merges modified name-only name-status
    no-color no-decorate no-ext-diff no-index no-merges no-patch numstat oneline others patch porcelain quiet raw
    remotes reverse short shortstat show-prefix show-toplevel since skip stage staged stat summary tags unified until
    untracked-files verbose verify word-diff""",
)
_BRANCH_OPTION = r"(?:(?:-[arv]+|--(?:all|remotes|verbose|show-current|no-color|sort=.*))\n)"
_GIT_COMMANDS: dict[str, Check] = {
    **dict.fromkeys(("status", "diff", "log", "show", "blame", "shortlog", "describe"), _git_query),
    **dict.fromkeys(("ls-files", "ls-tree", "rev-parse", "rev-list", "merge-base"), _git_query),
    "branch": _form(rf"{_BRANCH_OPTION}*(?:--(?:list|contains|merged|no-merged)\n(?:{_BRANCH_OPTION}|{_OPERAND})*)?"),
    "grep": _options(r"[ABCEFHILPcehilnovw0-9]+", "cached count files-with-matches ignore-case line-number untracked"),
    "remote": _form(r"(?:-v\n)?"),
    "stash": _form(r"list\n"),
    "tag": _form(rf"(?:--sort=.*\n)?(?:(?:-l|--list)\n{_OPERAND}*)?"),
}


def _git(arguments: Sequence[Word]) -> bool:
    """Allow a command that only reads, after no other option of git's own than `--no-pager` and `-C FOLDER`."""
    rest = list(arguments)
    while len(rest) > 1:
        if rest[0].source == "--no-pager":
            del rest[0]
        elif rest[0].source == "-C" and not rest[1].is_glob:
            del rest[:2]
        else:
            break
    return _passes(_GIT_COMMANDS, rest)


_sed_script = _form(rf"(?:-[nEr]+\n)*{_SED_PRINT}(?:; ?{_SED_PRINT})*;?\n")
_no_options = _options("")


def _sed(arguments: Sequence[Word]) -> bool:
    """Allow a script that only prints lines, followed by files."""
    end = next((index + 1 for index, word in enumerate(arguments) if not word.text.startswith("-")), 0)
    return _sed_script(arguments[:end]) and _no_options(arguments[end:])


_FIND_OPTIONS = """a and atime ctime depth empty executable follow group H i?name i?path i?regex i?wholename L ls
    maxdepth mindepth mmin mtime newer newermt not o or P perm print print0 printf prune quit readable regextype size
    type user writable xdev [0-9]+[ckMG]?"""

_PROGRAMS: dict[str, Check] = {
    **dict.fromkeys(("cat", "head", "tail", "tac", "nl", "wc", "cut", "tr", "od", "cmp", "comm"), _any_arguments),
    **dict.fromkeys(("grep", "egrep", "fgrep", "md5sum", "sha1sum", "sha256sum"), _any_arguments),
    **dict.fromkeys(("ls", "stat", "du", "df", "basename", "dirname", "readlink", "realpath"), _any_arguments),
    **dict.fromkeys(("cd", "pwd", "echo", "true", "which", "whoami", "id", "uname", "nproc"), _any_arguments),
    "diff": _options(r"[BCNUabciqrsuwxy0-9]+", "brief color exclude ignore-all-space recursive side-by-side unified"),
    "file": _options(r"[Lbhik]+", "brief mime mime-encoding mime-type"),
    "find": _options("|".join(_FIND_OPTIONS.split())),
    "git": _git,
    "rg": _options(
        r"[FHILNPSUachilnopqsuvwx0]*(?:[ABCMTegmt].*)?",
        """after-context before-context color column context count count-matches files files-with-matches
        files-without-match fixed-strings follow glob heading hidden iglob ignore-case invert-match json line-number
        max-columns max-count max-depth multiline no-filename no-heading no-ignore no-messages only-matching pcre2
        regexp smart-case sort stats type type-not vimgrep with-filename word-regexp""",
    ),
    "sed": _sed,
    "sort": _options(r"[MVbdfghnrsuz]*(?:[kt].*)?", "human-numeric-sort key numeric-sort reverse unique"),
    "tree": _options(r"[CDFILPadfhipst0-9]+", "charset dirsfirst du filelimit gitignore noreport prune"),
    "uniq": _form(rf"(?:(?:-[cdiu]+|--count)\n)*{_OPERAND}?"),
}
