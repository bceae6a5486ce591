"""The system prompt. It holds nothing that changes, since providers cache by exact prefix."""

from codeact.builtin.toolbox import Toolbox
from codeact.llm.model import Model
from codeact.prompts import render
from codeact.runtime.launcher import Launcher


def instructions(model: Model, toolbox: Toolbox, launcher: Launcher) -> str:
    return render(
        "system_code" if model.call_format.name == "code" else "system",
        workspace=launcher.setup["workspace"],
        sandbox=launcher.name,
        is_offline=toolbox.runtime.is_offline,
        tools=toolbox.names,
    )
