"""Gives an agent a frame of 100 MB, takes it back as the answer, and prints what that took as JSON."""

import importlib
import json
import sys
import time
from pathlib import Path
from typing import Any

from codeact import Agent
from codeact.testing import ScriptedModel, call

numpy: Any = importlib.import_module("numpy")
pandas: Any = importlib.import_module("pandas")


def megabytes(field: str) -> float:
    return int(Path("/proc/self/status").read_text().partition(f"{field}:")[2].split()[0]) * 1024 / 1e6


def make_frame(rows: int) -> Any:
    """A row takes 64 bytes, in numbers, a zoned time, a text and the index."""
    random = numpy.random.default_rng(0)
    frame = pandas.DataFrame({name: random.random(rows) for name in ("price", "cost", "weight")})
    frame["count"] = random.integers(0, 100, rows)
    frame["customer"] = pandas.Series(random.integers(10**7, 10**8, rows)).astype("str")
    frame["sold"] = pandas.date_range("2026-01-01", periods=rows, freq="s", tz="Europe/Paris")
    return frame.set_axis(random.permutation(rows))


frame = make_frame(1_562_500)
assert round(frame.memory_usage(deep=True).sum() / 1e6) == 100
model = ScriptedModel("Seen.", call("execute_ipython_cell", code="finish(sales)"))
with Agent(model=model, workspace=sys.argv[1]) as agent:
    imported = agent.sandbox.python("import pandas, pyarrow")
    assert not imported.is_error, f"The image must have pandas and pyarrow. {imported.text}"
    Path("/proc/self/clear_refs").write_text("5")  # This resets the peak.
    before = megabytes("VmRSS")
    started = time.perf_counter()
    agent.run("Look at the sales", variables={"sales": frame})
    arrived = time.perf_counter()
    answer = agent.run("Give them back", output_type=pandas.DataFrame).answer
    returned = time.perf_counter()
    growth = megabytes("VmHWM") - before
pandas.testing.assert_frame_equal(answer, frame)

litellm: Any = importlib.import_module("codeact.llm.litellm_setup").load_litellm()
first = model.requests[0]
prompt = json.dumps([first["messages"], first["tools"]], separators=(",", ":"))
tokens = litellm.token_counter("gpt-4o", text=prompt)
print(
    json.dumps({"seconds_in": arrived - started, "seconds_out": returned - arrived, "growth": growth, "tokens": tokens})
)
