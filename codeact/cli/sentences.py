"""The words that the front ends share: for a check, an attempt, condensing, counts and times."""

import time

from codeact import events


def on_check(check: events.Check) -> str:
    if check.passed:
        return f"The check passed: {check.check}"
    ending = f" with exit code {check.exit_code}" if check.exit_code else ""
    return f"The check {'timed out' if check.timed_out else 'failed'}{ending}: {check.check}"


def on_attempt(attempt: events.Attempt) -> str:
    if attempt.state == "started":
        return f"Attempt {attempt.number} started with {attempt.model}, as {attempt.conversation}."
    if attempt.state == "failed":
        return f"Attempt {attempt.number} failed. {attempt.error}"
    return f"Attempt {attempt.number} {'passed' if attempt.state == 'passed' else 'was stopped'}."


def on_condensing(event: events.Condensed) -> str:
    if event.summary:
        return "Condensed: older steps were summarised."
    if event.replacement is None:
        return "Condensed: bulky results were cut."
    return "Condensed: older steps were folded to a line each."


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def duration(seconds: float) -> str:
    """Return a text such as `8 s`, `2 min 05 s` or `1 h 20 min`."""
    minutes, seconds = divmod(int(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours} h {minutes:02} min"
    return f"{minutes} min {seconds:02} s" if minutes else f"{seconds} s"


def ago(moment: float) -> str:
    """Return how long ago a Unix time was, such as `5 min ago`, or its date if that was over a week."""
    minutes = int(time.time() - moment) // 60
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    if minutes < 24 * 60:
        return f"{minutes // 60} h ago"
    days = minutes // (24 * 60)
    return f"{counted(days, 'day')} ago" if days <= 7 else time.strftime("%Y-%m-%d", time.localtime(moment))
