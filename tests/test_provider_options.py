"""What each provider is sent, what a request costs, and what a failure is blamed on."""

import json
import os
import ssl
import subprocess
import sys

import pytest

from codeact import Agent, ConfigError
from codeact.llm.provider_options import warning_about
from evaluation.speed.server import ModelServer, Raw, bash, error
from tests.support.commands import ROOT, codeact
from tests.support.needs import need_root
from tests.support.streams import CLAUDE, GEMINI, chat, claude, gemini, notices, ollama, responses

FINE = {"content": "Fine."}
JSON = {"Content-Type": "application/json"}


def without_a_model(monkeypatch):
    for name in ("LLM_MODEL", "LLM_BASE_URL", "LLM_API_KEY"):
        monkeypatch.delenv(name)


def test_default_openai_model_keeps_its_reasoning_through_responses(model, monkeypatch):
    without_a_model(monkeypatch)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-dummy-key")
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)
    reasoning = {"type": "reasoning", "id": "rs", "summary": [], "encrypted_content": "sealed"}
    calling = {"type": "function_call", "id": "fc", "call_id": "a", "name": "bash", "arguments": '{"command": "true"}'}
    model.script(responses(reasoning, calling), responses("Fine."))
    with Agent(settings={"llm.extra_body": {"service_tier": "flex"}}) as agent:
        result = agent.run("Go")
    first, second = model.requests
    assert (result.answer, model.paths) == ("Fine.", ["/responses"] * 2)
    assert result.cost > 0
    assert first["service_tier"] == "flex"
    assert (first["store"], first["include"]) == (False, ["reasoning.encrypted_content"])
    assert first["prompt_cache_key"] == second["prompt_cache_key"]
    assert [each.get("encrypted_content") for each in second["input"] if each["type"] == "reasoning"] == ["sealed"]
    assert "apply_patch" in [tool["name"] for tool in first["tools"]]


def test_responses_by_name_keeps_its_price(model):
    model.script(responses("Fine."))
    with Agent(model="openai/responses/gpt-5.5") as agent:
        assert agent.run("Go").cost == pytest.approx(1000 * 5e-6 + 10 * 30e-6)


def test_gateway_without_responses_gets_chat(model):
    model.script(error(404, "Not found"), bash("true"), "Fine.")
    with Agent(model="openai/gpt-5.5") as agent:
        assert agent.run("Go").answer == "Fine."
    assert model.paths == ["/responses", "/chat/completions", "/chat/completions"]


@pytest.mark.parametrize(
    ("name", "has", "chosen", "sent"),
    [
        ("ollama/a", 40_960, None, 40_960),
        ("ollama_chat/b", 262_144, None, 65_536),
        ("ollama/c", 8192, 100_000, 100_000),
    ],
)
def test_ollama_is_sent_its_window(model, name, has, chosen, sent):
    shown = Raw(json.dumps({"model_info": {"qwen3.context_length": has}}), headers=JSON)
    model.always(lambda request: ollama("Fine.") if "messages" in request else shown)
    with Agent(model=name, settings={"llm.max_input_tokens": chosen}) as agent:
        result = agent.run("Go")
    assert (result.answer, result.cost) == ("Fine.", 0)
    request = model.requests[model.paths.index("/api/chat")]
    assert request["options"]["num_ctx"] == sent
    assert request["tools"]


@pytest.mark.parametrize(
    ("name", "answer"),
    [
        ("openai/m", chat(FINE)),
        ("openrouter/a/m", chat(FINE)),
        ("openai/gpt-5.5", chat(FINE)),
        (CLAUDE, claude("Fine.")),
        (GEMINI, gemini({"text": "Fine."})),
    ],
)
def test_extra_headers_and_body(model, home, name, answer):
    (home / "config.toml").write_text('[llm.extra_headers]\nX-Team = "search"\n[llm.extra_body]\nRoute = {Order = [1]}')
    model.script(answer)
    with Agent(model=name) as agent:
        assert agent.run("Go").answer == "Fine."
    assert model.headers[0]["x-team"] == "search"
    assert model.requests[0]["Route"] == {"Order": [1]}


def test_headers_are_secret_and_stay_with_their_endpoint(model, home, workspace):
    (workspace / "codeact.toml").write_text('[llm]\nextra_body = {model = "dearer"}')
    with ModelServer() as spare:
        (home / "config.toml").write_text(
            '[llm]\nfallbacks = ["spare"]\nextra_headers = {X-Api-Token = "very-secret"}\n'
            f'[llm.spare]\nbase_url = "{spare.url}"'
        )
        model.script(error(401, "No such token: very-secret"))
        spare.script("Fine.")
        with Agent() as agent:
            assert "very-secret" not in repr(list(agent.stream("Go")))
    assert (model.requests[0]["model"], model.headers[0]["x-api-token"]) == ("scripted", "very-secret")
    assert "x-api-token" not in spare.headers[0]
    with pytest.raises(ConfigError, match="cannot be that value"):
        Agent(settings={"llm.extra_headers": {"X-Key": "a\nb"}})


@pytest.mark.parametrize(
    "usage", [{"cost": 0.6}, {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}}]
)
def test_openrouters_own_cost_holds_the_limit(model, usage):
    model.always(chat({"content": "<think>Hm."}, usage=usage))
    with Agent(model="openrouter/some/model", max_cost=1) as agent:
        result = agent.run("Go")
    assert (result.status, result.cost) == ("limit", pytest.approx(1.2))


@pytest.mark.parametrize(("own", "per_read"), [({}, 0.1), ({"cache_read_cost_per_token": 0.5}, 0.5)])
def test_own_prices_count_the_cache(model, own, per_read):
    model.script(claude("Fine.", cache_read_input_tokens=1000, cache_creation_input_tokens=400))
    prices = {"input_cost_per_token": 1, "output_cost_per_token": 2, **own}
    with Agent(model=CLAUDE, settings={"llm": prices}) as agent:
        assert agent.run("Go").cost == pytest.approx(100 + 1000 * per_read + 400 * 1.25 + 10 * 2)


def failure_of(name=None, **settings):
    with Agent(model=name, settings={"llm": {"num_retries": 0, **settings}}) as agent:
        return agent.run("Go").error


@pytest.mark.parametrize(
    ("name", "refusal", "cause"),
    [
        ("openrouter/a/m", error(403, 'Your input was flagged for "violence"'), "moderation refused"),
        ("openai/m", error(403, "Country, region, or territory not supported"), "access was refused (Country"),
        (CLAUDE, error(400, "It isn’t so", type="invalid_request_error"), f"{CLAUDE}: It isn’t so. "),  # noqa: RUF001
        (GEMINI, error(400, "User location is not supported"), f"{GEMINI}: User location is not supported. "),
        (CLAUDE, Raw("<html><h1>Bad gateway</h1></html>", 502), f"{CLAUDE}: Bad gateway. "),
    ],
)
def test_error_names_the_real_cause(model, name, refusal, cause):
    model.always(refusal)
    said = failure_of(name)
    assert cause in said
    assert not any(words in said for words in ("API key", "{", "litellm"))


@pytest.mark.parametrize("name", ["openai/m", CLAUDE])
def test_untrusted_certificate_is_named(model, tmp_path, name):
    pem = tmp_path / "server.pem"
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=localhost"]
    subprocess.run(["openssl", *request, "-keyout", pem, "-out", pem], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    model.socket = context.wrap_socket(model.socket, server_side=True)
    said = failure_of(name, base_url=model.url.replace("http", "https"))
    assert "certificate is not trusted" in said
    assert "SSL_CERT_FILE" in said


def test_proxy_in_front_of_a_model_on_this_machine_is_named(model, monkeypatch):
    with ModelServer() as proxy:
        proxy.always(error(503, "Cannot connect"))
        for name in ("no_proxy", "NO_PROXY", "http_proxy"):
            monkeypatch.delenv(name, raising=False)
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        # litellm keeps a client for each address and key, and a client reads the proxy's variables only once.
        # Another test's server may get the same port, so this test has a key of its own.
        said = failure_of(api_key="sk-behind-a-proxy")
    assert proxy.requests
    assert "HTTP_PROXY" in said
    assert "NO_PROXY" in said


def test_key_in_an_env_file_gets_a_hint_and_is_not_read(model, workspace, monkeypatch):
    without_a_model(monkeypatch)
    (workspace / ".env").write_text("ANTHROPIC_API_KEY=sk-from-the-file\n")
    said = codeact("doctor", "--sandbox", "none").stdout
    assert "does not read the .env file" in said
    assert "claude" not in said
    assert "ANTHROPIC_API_KEY" not in os.environ


def test_doctor_makes_a_round_trip_and_runs_nothing(model, workspace):
    def reading(request):
        cached = {"prompt_tokens_details": {"cached_tokens": 900}}
        return chat({"content": f"It is {request['messages'][-1]['content']}."}, usage=cached)

    model.script(bash("touch made"), reading)
    ran = codeact("doctor", "--live", "--model", "openai/gpt-4o")
    facts = ("format: native", "window: 128,000 tokens", "caching: works; 900 of", "price: $2.5 a million")
    assert [fact for fact in facts if fact not in ran.stdout] == []
    assert ran.returncode == 0
    assert not (workspace / "made").exists()


@pytest.mark.parametrize(("window", "when"), [(8192, "as the window fills"), (100_000, "past 16,000")])
def test_doctor_says_when_old_steps_are_condensed(model, window, when):
    model.script(bash("true"), lambda request: chat({"content": request["messages"][-1]["content"]}))
    ran = codeact("doctor", "--live", "--set", f"llm.max_input_tokens={window}")
    assert f"window: {window:,} tokens; old steps are condensed {when}" in ran.stdout


def test_doctor_fails_a_model_that_makes_no_call(model):
    model.script("It is 7.")
    ran = codeact("doctor", "--live")
    assert (ran.returncode, "made no call" in ran.stdout) == (1, True)


def test_ollama_behind_its_openai_api_gets_a_warning():
    assert "ollama_chat/qwen3" in warning_about("openai/qwen3", "http://localhost:11434/v1")
    assert warning_about("openai/qwen3", "http://localhost:8000/v1") is None


def test_cloud_providers_cut_off_from_any_network():
    need_root()
    tests = [sys.executable, "-m", "pytest", "-q", "tests/support/cloud_cases.py"]
    alone = ["unshare", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
    ran = subprocess.run([*alone, *tests], cwd=ROOT, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_content_that_comes_as_a_list_of_parts(agent, model):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "It is in use."}]}
    model.script(chat({"content": [thinking, {"type": "text", "text": "Do not"}]}, {"content": " delete it."}))
    events = list(agent.stream("Go"))
    assert events[-1].answer == "Do not delete it."
    assert [event.text for event in events if event.type == "thinking"] == ["It is in use."]


@pytest.mark.parametrize(("name", "is_sent"), [("lm_studio/qwen3", True), ("openai/gpt-4.1", False)])
def test_reasoning_effort_is_sent_or_the_user_is_told(model, name, is_sent):
    model.script("Fine.")
    with Agent(model=name, settings={"llm.reasoning_effort": "low"}) as agent:
        told = notices(agent.stream("Go"))
    assert (model.requests[0].get("reasoning_effort") == "low") == is_sent
    assert any("llm.reasoning_effort is not sent" in text for text in told) != is_sent
