# Sourced by scripts/run and scripts/test: makes .venv from constraints.txt, and sees to a sandbox.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${CODEACT_VENV:-$root/.venv}

say() { echo "$*" >&2; }

fail() {
  say "Error: $*"
  exit 1
}

as_root() {
  if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Asks on the terminal, because stdin may hold the task.
may_use_sudo() {
  local answer=
  ((EUID != 0)) || return 0
  if command -v sudo >/dev/null && (: </dev/tty) 2>/dev/null; then
    read -r -p "Run 'sudo $*'? [y/N] " answer </dev/tty || true
  fi
  [[ $answer == [yY]* ]]
}

install_package() {
  local manager install
  for manager in "apt-get install -y" "dnf install -y" "zypper -n install" "pacman -S --noconfirm" "apk add" ""; do
    read -r -a install <<<"$manager $1"
    if command -v "${install[0]}" >/dev/null; then break; fi
  done
  [[ -n $manager ]] || fail "Install the package $1, then run this again."
  may_use_sudo "${install[@]}" || fail "Run 'sudo ${install[*]}', then run this again."
  if [[ $manager == apt-get* ]]; then as_root apt-get update -qq </dev/null >&2 || true; fi
  as_root "${install[@]}" </dev/null >&2
}

make_venv() {
  local python
  for python in python3 python3.11 python3.12 python3.13 python3.14 ""; do
    if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then break; fi
  done
  [[ -n $python ]] || fail "codeact needs Python 3.11 or later on PATH."
  if ! "$python" -c 'import ensurepip' 2>/dev/null; then
    say "This Python cannot make virtual environments yet; installing $python-venv."
    install_package "$python-venv"
  fi
  "$python" -m venv "$venv"
}

# Installs the project with one extra, unless that was done with the same pins.
install_extra() {
  local stamp=$venv/.installed-$1 pins
  pins="$root $(cat "$root/constraints.txt" "$root/pyproject.toml" | cksum)"
  [[ $(cat "$stamp" 2>/dev/null) != "$pins" ]] || return 0
  "$venv/bin/python" -c 'import pip' 2>/dev/null || make_venv
  say "Installing codeact[$1] into $venv. This takes a few minutes, once."
  "$venv/bin/python" -I -m pip install --quiet --compile --disable-pip-version-check \
    --constraint "$root/constraints.txt" --editable "$root[$1]" </dev/null >&2
  "$venv/bin/python" -I -m compileall -q "$root/codeact" "$root/sandbox" >&2
  echo "$pins" >"$stamp"
}

install_bubblewrap() {
  say "Neither a Docker engine nor bubblewrap is here; installing bubblewrap to be the sandbox."
  install_package bubblewrap
}

# Prints what a run with these arguments lacks: `local`, `bubblewrap`, both or nothing.
lacks() { "$venv/bin/python" -I "$root/scripts/lacks.py" "$@" </dev/null; }
