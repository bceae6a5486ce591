"""What every front end says of a check, an attempt and condensing."""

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
