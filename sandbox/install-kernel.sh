#!/usr/bin/env bash
# Installs the kernel's packages into /opt/codeact/lib, where only the kernel looks for them.
set -euo pipefail

python=/opt/codeact/python
if ! $python -c 'import pip' 2>/dev/null; then
  $python -m venv /opt/codeact/installer
  python=/opt/codeact/installer/bin/python
fi
PIP_ROOT_USER_ACTION=ignore PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_BREAK_SYSTEM_PACKAGES=1 PIP_USER=0 \
  $python -m pip install --no-cache-dir --prefer-binary --no-warn-conflicts --progress-bar off \
  --target /opt/codeact/lib --requirement /opt/codeact/requirements.txt
rm -rf /opt/codeact/installer
