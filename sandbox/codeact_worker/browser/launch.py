"""Finds and starts Chromium."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from pathlib import Path

from playwright.async_api import BrowserContext, Error, async_playwright

from codeact_worker.protocol.result import Refusal

_PROGRAMS = ("chromium", "chromium-browser", "google-chrome-stable", "google-chrome")
_BUNDLED_CHROMIUM = "/opt/codeact/chromium"
# Chromium's own background requests go to a host name that cannot exist.
_INVALID_URL = "http://nowhere.invalid"
_QUIET_FLAGS = [
    *(f"--{service}={_INVALID_URL}" for service in ("gaia-url", "gcm-checkin-url", "google-base-url", "lso-url")),
    f"--component-updater=url-source={_INVALID_URL}",
    "--disable-gpu",
]
_PREFERENCES = {
    "plugins": {"always_open_pdf_externally": True},  # The PDF viewer has no accessibility tree.
    "net": {"network_prediction_options": 2},
    "credentials_enable_service": False,
}


async def launch(scratch: Path) -> BrowserContext:
    if os.path.isdir(_BUNDLED_CHROMIUM):
        os.environ["PLAYWRIGHT_BROWSERS_PATH"] = _BUNDLED_CHROMIUM
    driver = await async_playwright().start()
    program = os.environ.get("CHROMIUM_PATH") or next(filter(None, map(shutil.which, _PROGRAMS)), None)
    profile = Path(tempfile.mkdtemp(dir=scratch))
    (profile / "Default").mkdir()
    (profile / "Default" / "Preferences").write_text(json.dumps(_PREFERENCES))
    flags = list(_QUIET_FLAGS)
    if proxy := os.environ.get("https_proxy"):
        flags.append(f"--proxy-server={proxy}")
    try:
        return await driver.chromium.launch_persistent_context(
            profile, executable_path=program, args=flags, artifacts_dir=profile / "artifacts"
        )
    except Error as error:
        await driver.stop()
        raise Refusal(
            f"Chromium could not start: {error.message.splitlines()[0]}\nInstall it with `apt install chromium`, or "
            "name it in the sandbox's variable CHROMIUM_PATH. The other tools still work, and curl fetches pages."
        ) from None
