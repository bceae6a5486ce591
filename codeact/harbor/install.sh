# Run by root in codeact's folder of a task's container, with the agent's Python and the kernel's as arguments.
set -euo pipefail

for archive in *.tar*; do
  tar -xf "$archive"
  rm "$archive"
done
chmod a+rx .. .
mkdir -p runs
chmod 1777 runs

# Under this name, the agent is not hit by a `pkill -9 python` that was meant for a server.
ln -sf "$1" agent
printf %s "$2" >kernel-python

# These imports prove the install. They also compile it, which would otherwise count against the agent's time.
./agent -I -S code/codeact/harbor/control.py check
"$2" -I -S -c 'import sys; sys.path += ["code", "kernel"]; import codeact_worker.server, ipykernel.kernelapp'
