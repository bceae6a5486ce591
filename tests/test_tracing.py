import asyncio
import json
import subprocess
import sys

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from codeact import Agent, OpenTelemetryTracer, Tracer, set_tracer, trace, with_planning
from evaluation.speed.server import call
from tests.support.plans import plan, step
from tests.support.web import Site


@pytest.fixture
def spans():
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    set_tracer(OpenTelemetryTracer(provider))
    yield exporter.get_finished_spans
    set_tracer(None)


@trace
def inverse(n):
    return 1 / n


def invert(n: int) -> float:
    return inverse(n)


@with_planning(tools=[invert])
def app(question: str) -> str: ...


def test_every_layer_is_a_span_under_its_caller(model, spans):
    model.script(call("app", question="Q"), plan(step("invert", n=4)), "A quarter.", "Done.")
    with Agent(tools=[app], settings={"agent.enable_jupyter": False}) as agent:
        agent.run("Go")
    by_id = {span.context.span_id: span for span in spans()}

    def path(span):
        return f"{path(by_id[span.parent.span_id])}/{span.name}" if span.parent else span.name

    found = {path(span): span.attributes for span in spans()}
    assert {"agent/model", "agent/app/planner/model", "agent/app/composer/model"} < set(found)
    assert dict(found["agent/app/step/invert/inverse"]) == {"input.value": '{"n":4}', "output.value": "0.25"}
    assert "sk-test-key" not in repr(list(map(dict, found.values())))


def test_failure_of_an_async_function_is_recorded(spans):
    @trace
    async def fail():
        raise KeyError("gone")

    with pytest.raises(KeyError):
        asyncio.run(fail())
    assert not spans()[0].status.is_ok


def test_broken_tracer_does_not_break_the_run(spans, caplog):
    set_tracer(Tracer())
    assert inverse(2) == 0.5
    assert "Tracing failed" in caplog.text


def test_variable_turns_on_weave(model, monkeypatch):
    """The real library, against a stand-in for its service."""
    graph = {"viewer": {"username": "u", "entity": "team"}, "project": {"name": "p"}}
    pages = {"/graphql": {"data": graph}, "/server_info": {"min_required_weave_python_version": "0.0.0"}}
    pages |= {"/files/create": {"digest": "d"}, "/obj/create": {"digest": "d"}}
    pages |= {path: {"res": []} for path in ("/call/upsert_batch", "/v2/team/p/calls/complete")}
    with Site({path: json.dumps(body) for path, body in pages.items()}) as site:
        variables = {"WEAVE_PROJECT_ID": "team/p", "WANDB_API_KEY": "k" * 40, "WANDB_ERROR_REPORTING": "false"}
        for name, value in (variables | {"WANDB_BASE_URL": site.url, "WF_TRACE_SERVER_URL": site.url}).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv("HTTPS_PROXY", site.url)  # It looks for a newer version of itself.
        model.script("The answer.")
        subprocess.run([sys.executable, "-m", "codeact", "run", "The task"], check=True)
    sent = [json.loads(each.body) for each in site.requests if "call" in each.path]
    calls = {each["op_name"].split("/")[-1].split(":")[0]: each for body in sent for each in body["batch"]}
    assert (calls["agent"]["inputs"], calls["agent"]["output"]) == ({"task": "The task"}, "The answer.")
    assert calls["model"]["parent_id"] == calls["agent"]["id"]
