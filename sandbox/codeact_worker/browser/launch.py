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
_OWN_DOWNLOAD = "/opt/codeact/chromium"
# What Chromium fetches for itself goes to a name that cannot exist.
_NOWHERE = "http://nowhere.invalid"
_QUIET = [
    *(f"--{service}={_NOWHERE}" for service in ("gaia-url", "gcm-checkin-url", "google-base-url", "lso-url")),
    f"--component-updater=url-source={_NOWHERE}",
    "--disable-gpu",
]
_PREFERENCES = {
    "plugins": {"always_open_pdf_externally": True},  # The viewer has no tree.
    "net": {"network_prediction_options": 2},
    "credentials_enable_service": False,
}


async def launch(scratch: Path) -> BrowserContext:
    if os.path.isdir(_OWN_DOWNLOAD):
        os.environ["PLAYWRIGHT_BROWSERS_PATH"] = _OWN_DOWNLOAD
    driver = await async_playwright().start()
    program = os.environ.get("CHROMIUM_PATH") or next(filter(None, map(shutil.which, _PROGRAMS)), None)
    profile = Path(tempfile.mkdtemp(dir=scratch))
    (profile / "Default").mkdir()
    (profile / "Default" / "Preferences").write_text(json.dumps(_PREFERENCES))
    proxy = [f"--proxy-server={url}"] if (url := os.environ.get("https_proxy")) else []
    try:
        return await driver.chromium.launch_persistent_context(
            profile, executable_path=program, args=[*_QUIET, *proxy], artifacts_dir=profile / "artifacts"
        )
    except Error as error:
        await driver.stop()
        raise Refusal(
            f"Chromium could not start: {error.message.splitlines()[0]}\nInstall it with `apt install chromium`, or "
            "name it in the sandbox's variable CHROMIUM_PATH. The other tools still work, and curl fetches pages."
        ) from None
