"""Short ways to script a model in the test's own process, and to set its folders up."""

import itertools
import subprocess
import threading

from codeact.testing import ScriptedModel, call

GIT = "git -c user.name=A -c user.email=a@example.org"


def shell(command, folder):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def sh(command):
    return call("execute_bash", command=command)


def py(code):
    return call("execute_ipython_cell", code=code)


def told(model, request=-1):
    """Return all that the user's side has said in one request."""
    return "\n".join(str(each["content"]) for each in model.requests[request]["messages"] if each["role"] == "user")


def of_type(agent, kind):
    return [event for event in agent.events() if event.type == kind]


def one_step_each(*steps, later=()):
    """Return a model that gives each attempt the next of these steps, and then says that it is done.

    A step may be a function of the request. The replies in `later` are for a turn that is asked "Next".
    """
    firsts = iter(steps)
    afterwards = iter(later)
    lock = threading.Lock()

    def answer(request):
        said = [each["content"] for each in request["messages"] if each["role"] == "user"]
        if any(each.startswith("Next") for each in said):
            return next(afterwards)
        asked = max(index for index, each in enumerate(request["messages"]) if "Try it" in str(each["content"]))
        if any(each["role"] == "assistant" for each in request["messages"][asked:]):
            return "Done."
        with lock:
            step = next(firsts)
        return step(request) if callable(step) else step

    return ScriptedModel(*itertools.repeat(answer, 1000))
