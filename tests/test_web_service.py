"""The example service, as a real process with real clients."""

import contextlib
import json
import shutil
import subprocess
import sys

import httpx
import pytest

from evaluation.speed.server import bash, call
from tests.support.commands import ROOT, wait_until
from tests.support.needs import need
from tests.support.web import free_port, is_listening


@pytest.fixture
def service(model, tmp_path, monkeypatch):
    """Give a function that starts the service on the same data each time. It is killed at the end of the block."""
    monkeypatch.delenv("SECURITY_CONFIRMATION_MODE")

    @contextlib.contextmanager
    def started():
        port = free_port()
        command = [sys.executable, ROOT / "examples" / "web_service.py", tmp_path / "data", str(port)]
        with subprocess.Popen(command) as process:
            try:
                wait_until(lambda: is_listening(port))
                with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60, trust_env=False) as client:
                    yield client
            finally:
                process.kill()

    return started


def say(client, user, text):
    with client.stream("POST", f"/users/{user}/messages", json={"text": text}) as response:
        yield from map(json.loads, response.iter_lines())


def is_question(event):
    return event["type"] == "approval" and event["state"] == "asked"


def talk(client, user, text, **decision):
    events = []
    for event in say(client, user, text):
        events.append(event)
        if is_question(event):
            assert client.post("/users/other/decisions", json={"call": event["id"], "allow": True}).status_code == 404
            client.post(f"/users/{user}/decisions", json={"call": event["id"], **decision}).raise_for_status()
    return events


def history(client, user):
    return client.get(f"/users/{user}/events").json()


def test_each_user_streams_approves_and_finds_their_history_after_a_kill(service, model, tmp_path):
    model.script(bash("echo 1 > a"), call("finish", message="Made."), bash("echo 2 > b"), "Then not.", bash("rm a"))
    with service() as client:
        first = talk(client, "first", "Make a", allow=True)
        second = talk(client, "second", "Make b", allow=False, reason="Too risky.")
        waiting = say(client, "first", "Remove a")
        next(filter(is_question, waiting))
    assert "".join(event["text"] for event in first if event["type"] == "delta") == "Made."
    assert (first[-1]["answer"], first[-1]["files"]) == ("Made.", ["a"])
    assert (second[-1]["answer"], second[-1]["files"]) == ("Then not.", [])
    assert "Too risky." in model.requests[3]["messages"][-1]["content"]
    assert "Make a" not in str(model.requests[3])

    model.script("It is still there.")
    with service() as client:
        stored = [event for event in first if event["type"] not in ("delta", "output", "progress")]
        assert history(client, "first")[: len(stored)] == stored
        assert [event["text"] for event in history(client, "second") if event["type"] == "user"] == ["Make b"]
        assert talk(client, "first", "Is it gone?")[-1]["answer"] == "It is still there."
        assert model.results()[-1] == "[Not run]"

        model.script(bash("rm a"))
        with contextlib.closing(say(client, "first", "Remove it now")) as leaving:
            next(filter(is_question, leaving))
        wait_until(lambda: history(client, "first")[-1].get("status") == "interrupted")
    assert (tmp_path / "data" / "first" / "workspace" / "a").read_text() == "1\n"


def test_page_asks_for_approval_and_redraws_the_history(service, model):
    need(shutil.which("chromium"), "Chromium is missing")
    playwright = pytest.importorskip("playwright.sync_api")
    model.script(bash("echo '<b>bold</b>'"), "Printed.")
    with service() as client, playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"{client.base_url}/?user=first")
        page.get_by_label("Message").fill("Print it")
        page.get_by_role("button", name="Send").click()
        page.get_by_role("button", name="Allow").click()
        page.get_by_text("Agent: Printed.").wait_for()
        live = page.locator("main pre").all_inner_texts()
        page.reload()
        page.get_by_text("Agent: Printed.").wait_for()
        assert page.locator("main pre").all_inner_texts() == live
    assert live == ["You: Print it", "<b>bold</b>\n\nCommand finished with exit code 0", "Agent: Printed."]
