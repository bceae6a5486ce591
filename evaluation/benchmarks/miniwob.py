"""MiniWoB++: small web tasks, done with the browser alone. The page reports its reward to our server."""

import contextlib
import functools
import importlib.util
import threading
from collections.abc import Iterator
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from codeact.builtin.catalog import all_except
from codeact.errors import ConfigError
from codeact.extras import comes_with
from codeact.tool_names import FINISH

from ..records import Task, read_records
from ..trial import Trial, Verdict

_REQUEST = (
    "Open {} in the browser, and do what the page asks. You have one try; when the page says that it is over, finish."
)
# It starts a seeded episode with no time limit, and reports how it ends.
_HOOK = """<script>
addEventListener("load", () => setTimeout(() => {
  const end = core.endEpisode;
  core.endEpisode = (reward, ...rest) => {
    const request = new XMLHttpRequest();
    request.open("POST", "/reward/" + reward, false);
    request.send();
    end(reward, ...rest);
    document.body.textContent = "The task is over.";
  };
  core.EPISODE_MAX_TIME = 2e9;
  Math.seedrandom("%d");
  core.startEpisodeReal();
  core.hideDisplay();
}));
</script>"""


def load(data: Path | None) -> list[Task]:
    """Return a task for each page, or for each row of a data file, such as {"page": "click-button", "seed": 3}."""
    pages = sorted(path.stem for path in (_site() / "miniwob").glob("*.html"))

    def check(record: Task) -> None:
        if record["page"] not in pages or not isinstance(record.get("seed", 0), int):
            raise ValueError("its page is not one of MiniWoB's, or its seed is not a whole number")

    records = read_records(data, ["page"], check) if data else [{"page": page} for page in pages]
    return [
        {"id": each["page"] + (f"-{each['seed']}" if "seed" in each else ""), "seed": 0, **each} for each in records
    ]


async def attempt(task: Task, trial: Trial) -> Verdict:
    rewards: list[float] = []
    with _serving(task["seed"], rewards) as port:
        fixed = {
            "agent.codeact_enable_browsing": True,
            "agent.disabled_tools": all_except("browser", "think", FINISH),
            "sandbox.allow_hosts": (f"127.0.0.1:{port}",),
        }
        async with trial.sandbox(fixed, for_agent=True):
            await trial.work(_REQUEST.format(f"http://127.0.0.1:{port}/miniwob/{task['page']}.html"))
    if not rewards:
        return Verdict(False, "Nothing was submitted.")
    return Verdict(rewards[0] > 0, f"The reward is {rewards[0]:g}.")


def _site() -> Path:
    spec = importlib.util.find_spec("miniwob")  # Importing it would load Selenium.
    if not (spec and spec.origin):
        raise ConfigError(f"The package miniwob is not installed. {comes_with('eval')}")
    return Path(spec.origin).with_name("html")


@contextlib.contextmanager
def _serving(seed: int, rewards: list[float]) -> Iterator[int]:
    class Handler(SimpleHTTPRequestHandler):
        """A request handler that adds the hook to each task's page, and records the rewards that it posts."""

        def do_GET(self) -> None:
            page = Path(self.translate_path(self.path))
            if page.parent.name == "miniwob" and page.is_file():
                self._answer(page.read_bytes() + (_HOOK % seed).encode())
            else:
                super().do_GET()

        def do_POST(self) -> None:
            rewards.append(float(self.path.removeprefix("/reward/")))
            self._answer(b"")

        def log_message(self, *_: object) -> None:
            pass

        def _answer(self, body: bytes) -> None:
            self.send_response(200)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=str(_site()))) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
