"""Small scripts of ours that come first on PATH."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path

# A cover is a mount point, which nobody can remove. `rm -rf .venv && python -m venv .venv` must still work.
_RM = """#!/bin/sh
is_recursive=
for word do
  case $word in --recursive) is_recursive=yes ;; --*) ;; -*[rR]*) is_recursive=yes ;; esac
done
[ -n "$is_recursive" ] || exec {rm} "$@"
for word do
  shift
  for cover in {covers}; do
    if [ "$word" -ef "$cover" ] && [ ! -L "$word" ]; then
      {rm} -rf "$cover"/* "$cover"/.[!.]* "$cover"/..?* || exit
      word=-f
    fi
  done
  set -- "$@" "$word"
done
exec {rm} "$@"
"""

# Python starts only if one of the words is a command that may write the repository's config.
_GIT = """#!/bin/sh
for word do
  case $word in
    branch | checkout | config | push | remote | submodule | switch) exec {wrapper} "$@" ;;
  esac
done
exec {git} "$@"
"""

# It runs on the worker's Python, since the one on PATH may be missing, old or broken by the project.
_APPLY_PATCH = """#!/bin/sh
exec {command} "$@"
"""

# The script runs in a bash of its own, so `$0` is its path, and its options and traps end with it.
# A file saved on Windows cannot be sourced as it is, so its text is cleaned and evaluated.
_SETUP = r"""# Sourced: runs the script that is named, and takes over the variables that it exported.
codeact_setup() {
  local exported status
  exported=$(mktemp) || return
  bash -c '
    codeact_exported=$1
    shift
    codeact_save() {
      [[ $BASHPID != "$$" ]] || (export -n PWD OLDPWD SHLVL SHELLOPTS BASHOPTS IFS _; export -p) >"$codeact_exported"
    }
    exit() { local status=${1-$?}; codeact_save; builtin exit "$status"; }
    trap codeact_save EXIT
    if LC_ALL=C grep -q -e $'\''\r$'\'' -e $'\''^\xef\xbb\xbf'\'' "$0"; then
      source <(LC_ALL=C sed -e $'\''1s/^\xef\xbb\xbf//; s/\r$//'\'' -e "s/BASH_SOURCE\(\[0\]\)\{0,1\}/0/g" "$0")
    else
      source "$0"
    fi
    exit
  ' "$1" "$exported"
  status=$?
  eval "$(sed -E 's/^declare -[a-z]*x[a-z]* /export /' "$exported")"
  mv -f "$exported" "${CODEACT_BRIDGE%/*}/exported"  # The user's check gets them too.
  unset -f codeact_setup
  return "$status"
}
codeact_setup "$1"
"""


def install_programs(folder: Path, covers: list[str], guarded_configs: list[str], config_socket: Path) -> None:
    """Write the scripts that this checkout needs into `folder`, and put it on PATH."""
    patch_command = [sys.executable, "-I", "-S", "-X", "utf8", str(Path(__file__).parents[1] / "patch" / "command.py")]
    scripts = {"codeact-setup": _SETUP, "apply_patch": _APPLY_PATCH.format(command=shlex.join(patch_command))}
    if covers and (rm := shutil.which("rm")):
        scripts["rm"] = _RM.format(rm=shlex.quote(rm), covers=shlex.join(covers))
    if guarded_configs and (git := shutil.which("git")):
        program = str(Path(__file__).with_name("git_wrapper.py"))
        wrapper = [sys.executable, "-I", "-S", program, git, str(config_socket), *guarded_configs, "--"]
        scripts["git"] = _GIT.format(git=shlex.quote(git), wrapper=shlex.join(wrapper))
    folder.mkdir(exist_ok=True)
    for name, text in scripts.items():
        (folder / name).write_bytes(os.fsencode(text))
        (folder / name).chmod(0o755)
    os.environ["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"
