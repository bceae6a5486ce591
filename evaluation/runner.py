"""`codeact eval`: chooses the tasks that are left, runs them here or on a cluster, and keeps their results."""

import asyncio
import contextlib
import fnmatch
import functools
import logging
import re
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from codeact.config.loader import Configuration
from codeact.config.profiles import chosen_models
from codeact.config.schema import Settings
from codeact.console import progress_console, say, say_warning, write_line
from codeact.errors import ConfigError, StorageError
from codeact.llm.defaults import choose_model
from codeact.portal import together
from codeact.text import dollars

from .benchmarks import Benchmark, find_benchmark
from .cluster import on_cluster
from .records import Task
from .report import write_report
from .results import Results, Row, digest
from .statistics import summary_of
from .trial import SOLUTION_FAILED, Mode
from .worker import Job, Outcome, run_job

Run = Callable[[Job], Awaitable[Outcome]]

# These say where things are, or how hard to try, and so may change within a run.
_IGNORED_SETTINGS = re.compile(
    r".*(api_key|base_url|workspace_base|build_network|num_retries|retry_m.._wait)|llm\.timeout|files"
)
_MAY_HOLD_KEYS = re.compile(r"sandbox\.env|mcp\.servers|llm\.(.+\.)?extra_body")


class Request(NamedTuple):
    """The arguments of `codeact eval`."""

    benchmark: str
    data: str | None
    out: str
    ids: list[str]
    limit: int | None
    workers: int
    ray: str | None
    mode: Mode
    time_limit: float | None


def evaluate(request: Request, configuration: Configuration) -> int:
    """Run the chosen tasks that have no result yet, write the report, and return the exit status."""
    settings = configuration.settings
    for warning in configuration.warnings:
        say_warning(warning)
    logging.getLogger("codeact").setLevel(logging.ERROR)  # Every sandbox would repeat each warning.
    if request.mode == "oracle" and request.benchmark == "miniwob":
        raise ConfigError("miniwob has no reference solutions. Leave out --oracle.")
    if not isinstance(settings.agent.attempts, int):
        raise ConfigError("pass@k is a figure of one model, so --attempts must be a number here. Make a run for each.")
    with contextlib.redirect_stdout(sys.stderr):  # What a user's file prints is no part of the score.
        benchmark = find_benchmark(request.benchmark)
        tasks = benchmark.load(Path(request.data).expanduser() if request.data else None)
    chosen = _chosen(tasks, request)
    try:
        digests = {task["id"]: digest(benchmark.identity([task])) for task in tasks}
        results = Results(Path(request.out).expanduser(), _described(request, benchmark, settings, tasks), digests)
        results.forget_errors({task["id"] for task in chosen})
        done = {row.id for row in results.rows}
        try:
            with contextlib.redirect_stdout(sys.stderr):
                _run_all([task for task in chosen if task["id"] not in done], request, benchmark, settings, results)
        finally:
            write_line(write_report(results))
            say(f"Report: {results.folder / 'report.html'}", "dim")
    except OSError as error:
        raise StorageError(f"Cannot write to {request.out}: {error.strerror}. Fix that, and run this again.") from None
    return 1 if any(row.outcome == "error" for row in results.rows) else 0


def _chosen(tasks: list[Task], request: Request) -> list[Task]:
    counts = Counter(task["id"] for task in tasks)
    origin = request.data or request.benchmark
    if not tasks:
        raise ConfigError(f"There is no task in {origin}. Check --data.")
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise ConfigError(f"{origin} has the task {repeated[0]} twice. Remove one.")
    matches = {name: [name] if name in counts else fnmatch.filter(counts, name) for name in request.ids}
    if unknown := [name for name, ids in matches.items() if not ids]:
        raise ConfigError(f"There is no task {', '.join(unknown)}. Ids look like {tasks[0]['id']}.")
    wanted = set().union(*matches.values())
    return [task for task in tasks if not request.ids or task["id"] in wanted][: request.limit]


def _described(request: Request, benchmark: Benchmark, settings: Settings, tasks: list[Task]) -> dict[str, Any]:
    """Return everything about the run that could change a score."""
    sections = settings.model_dump(mode="json", exclude_defaults=True, exclude={"files", "profiles"})
    sections |= {
        f"llm.{name}": each.model_dump(mode="json", exclude_defaults=True) for name, each in settings.profiles.items()
    }
    values = {f"{name}.{key}": value for name, section in sections.items() for key, value in section.items()}
    return {
        "benchmark": benchmark.name,
        **{key: digest(value) for key, value in benchmark.identity(tasks).items()},
        "mode": request.mode,
        "model": choose_model(chosen_models(settings)[0])[0] if request.mode == "agent" else None,
        "time_limit": request.time_limit,
        "settings": {
            key: digest(each) if _MAY_HOLD_KEYS.fullmatch(key) else each
            for key, each in values.items()
            if not _IGNORED_SETTINGS.fullmatch(key)
        },
    }


def _run_all(tasks: list[Task], request: Request, benchmark: Benchmark, settings: Settings, results: Results) -> None:
    waiting = iter(tasks)

    async def keep_working(run: Run, show: Callable[[Row], None]) -> None:
        for task in waiting:
            job = {
                "benchmark": benchmark.name,
                "source": benchmark.source,
                "task": benchmark.packed(task),
                "mode": request.mode,
                "time_limit": request.time_limit,
            }
            fields, files = await run(job)
            row = Row(**fields)
            results.add(row, files)
            show(row)

    with _progress(results, len(results.rows) + len(tasks)) as show, contextlib.ExitStack() as stack:
        run: Run = functools.partial(run_job, settings=settings)
        if request.ray:
            run = stack.enter_context(on_cluster(request.ray, settings))
        asyncio.run(together(*(keep_working(run, show) for _ in range(request.workers))))


@contextlib.contextmanager
def _progress(results: Results, total: int) -> Iterator[Callable[[Row], None]]:
    def so_far() -> str:
        summary = summary_of(results.rows)
        return "{resolved} resolved ({score:.0%}), {errors} errors, ".format_map(summary) + dollars(summary["cost"])

    def show(row: Row) -> None:
        bar.update(task, completed=len(results.rows), description=so_far())
        reason = f": {' '.join(row.reason.split())[: 600 if row.outcome == 'error' else 200]}"
        if row.resolved and row.stop != SOLUTION_FAILED:
            reason = ""
        say(
            f"[{len(results.rows)}/{total}] task {row.id} {row.outcome}{reason}",
            "red" if row.outcome == "error" else "",
        )

    columns = BarColumn(), MofNCompleteColumn(), TextColumn("{task.description}"), TimeElapsedColumn()
    with Progress(*columns, console=progress_console, transient=True, disable=not progress_console.is_terminal) as bar:
        task = bar.add_task(so_far(), total=total, completed=len(results.rows))
        yield show
