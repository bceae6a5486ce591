#!/usr/bin/env bash
# Adds Playwright and a Chromium. Where that cannot be done, the other tools must still work.
source /opt/codeact/installers.sh

has_chromium() { chromium --version || chromium-browser --version; } >/dev/null 2>&1

if ! add_libraries /opt/codeact/browser 'playwright>=1.59,<2' 'markdownify>=1.1,<2'; then
  echo "Going on without the browser: Playwright cannot be installed on this base." >&2
  exit 0
fi
/opt/codeact/browser/playwright/driver/node --version || add_packages libatomic1 || add_packages libatomic || true
has_chromium || add_packages chromium || true
has_chromium || # Ubuntu's package only points to a snap.
  PYTHONPATH=/opt/codeact/browser PLAYWRIGHT_BROWSERS_PATH=/opt/codeact/chromium \
    /opt/codeact/python -m playwright install --with-deps --only-shell chromium ||
  echo "Going on without the browser: no Chromium can be installed on this base." >&2
add_font
