"""Tests of cloud providers. `test_provider_options.py` runs them where there is only loopback."""

import sys

from codeact import Agent
from tests.support.streams import bedrock


def test_bedrock_is_sent_the_models_longest_reply(model, monkeypatch):
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "dummy-credential")
    monkeypatch.setenv("AWS_REGION_NAME", "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    model.script(bedrock("Fine."), bedrock("No", stop="guardrail_intervened"))
    with Agent(model="bedrock/us.anthropic.claude-haiku-4-5-20251001-v1:0") as agent:
        assert agent.run("Go").answer == "Fine."
        assert "withheld" in agent.run("Again").error
    assert model.requests[0]["inferenceConfig"]["maxTokens"] == 64_000


def test_vertex_without_its_library_says_so(model, monkeypatch):
    for name in ("google.auth", "google.oauth2", "vertexai"):
        monkeypatch.setitem(sys.modules, name, None)  # So no credential is ever sought.
    monkeypatch.delenv("LLM_BASE_URL")
    monkeypatch.delenv("LLM_API_KEY")
    with Agent(model="vertex_ai/gemini-3.1-pro-preview", settings={"llm.num_retries": 0}) as agent:
        said = agent.run("Go").error
    assert "a library for this provider is missing" in said
    assert "pip install" in said
