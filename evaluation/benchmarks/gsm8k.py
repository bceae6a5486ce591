"""GSM8K: word problems with a number as their answer."""

import re
from decimal import Decimal
from pathlib import Path

from ..records import Task, from_hub, read_records
from ..trial import Trial, Verdict

_NUMBER = re.compile(r"(?:(?<![\w.])-\$?)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?")


def load(data: Path | None) -> list[Task]:
    records = read_records(data, ("question", "answer"), _expected) if data else from_hub("openai/gsm8k", "main")
    return [
        {"id": str(index), "question": each["question"], "expected": _expected(each)}
        for index, each in enumerate(records)
    ]


async def attempt(task: Task, trial: Trial) -> Verdict:
    async with trial.sandbox(for_agent=True):
        await trial.work(f"{task['question']}\n\nEnd your answer with the number.")
    return judged([task["expected"]] if trial.mode == "oracle" else trial.said, task["expected"])


def judged(said: list[str], expected: str) -> Verdict:
    """Grade the model's messages by the last number in them."""
    if (answer := _last_number("\n".join(said))) is None:
        return Verdict(False, f"It gave no number. The answer is {expected}.", "\n".join(said))
    return Verdict(Decimal(answer) == Decimal(expected), f"It gave {answer}. The answer is {expected}.", answer)


def _expected(record: Task) -> str:
    number = _last_number(record["answer"].rpartition("####")[2]) if "####" in record["answer"] else None
    if number is None:
        raise ValueError("its answer does not end in `#### NUMBER`")
    return number


def _last_number(text: str) -> str | None:
    text = re.sub(r"(?<=\d)(\{,\}|,\\!|\\,)(?=\d)", ",", text)  # These are LaTeX's ways to group digits.
    numbers = _NUMBER.findall(text)
    return re.sub("[,$]", "", numbers[-1]) if numbers else None
