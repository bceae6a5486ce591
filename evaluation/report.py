"""Writes a run's summary, its page, and SWE-bench's predictions."""

import json
from collections import Counter
from pathlib import Path

import jinja2

from .results import Results
from .statistics import headline, summary_of

_BARS = 12


def write_report(results: Results) -> str:
    """Write the files of the report, and return its headline."""
    rows = results.rows
    described = results.described
    summary = described | summary_of(rows)
    results.replace("summary.json", json.dumps(summary, indent=2))
    if described["benchmark"] == "swebench":
        name = described["model"] or described["mode"]
        predictions = ({"instance_id": row.id, "model_name_or_path": name, "model_patch": row.answer} for row in rows)
        results.replace("predictions.jsonl", "".join(f"{json.dumps(each)}\n" for each in predictions))
    width = max((row.steps for row in rows), default=0) // _BARS + 1
    by_steps = {
        (f"{start}" if width == 1 else f"{start} to {start + width - 1}"): Counter(
            row.outcome for row in rows if start <= row.steps < start + width
        )
        for start in sorted({row.steps // width * width for row in rows})
    }
    by_stop = {
        stop or "(not known)": Counter(row.outcome for row in rows if row.stop == stop)
        for stop in sorted({row.stop for row in rows})
    }
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    page = templates.get_template("report.html.j2").render(
        summary=summary,
        headline=headline(summary),
        charts={"Tasks by steps taken": by_steps, "Tasks by why the agent stopped": by_stop},
        rows=sorted(rows, key=lambda row: (row.outcome, row.id)),
    )
    results.replace("report.html", page)
    return headline(summary)
