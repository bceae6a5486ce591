import pytest

from codeact import Agent, ConfigError
from codeact.llm.defaults import MODEL_FOR_KEY
from codeact.llm.litellm_setup import load_litellm
from tests.support.commands import codeact
from tests.support.needs import need_local_extra


@pytest.mark.parametrize(("variable", "name"), MODEL_FOR_KEY.items())
def test_each_default_is_known_to_litellm_and_uses_its_key(variable, name):
    litellm = load_litellm()
    assert variable in litellm.validate_environment(name)["missing_keys"]
    assert litellm.get_model_info(name)["supports_function_calling"]


def test_a_key_picks_its_provider(model, monkeypatch):
    for name in ("LLM_MODEL", "LLM_BASE_URL", "LLM_API_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("GROQ_API_KEY", "x")
    monkeypatch.setenv("GROQ_API_BASE", model.url)
    model.script("Hello.")
    with Agent() as agent:
        assert agent.run("Go").answer == "Hello."
    assert f"groq/{model.requests[0]['model']}" == MODEL_FOR_KEY["GROQ_API_KEY"]


def test_an_endpoint_needs_a_model(model, monkeypatch):
    monkeypatch.delenv("LLM_MODEL")
    with pytest.raises(ConfigError, match="LLM_MODEL"):
        Agent()


def test_with_no_key_the_download_is_announced(workspace):
    need_local_extra()
    said = codeact("doctor", "--sandbox", "none").stdout
    assert all(words in said for words in ("granite-3.3-2b-instruct", "5.1 GB", "first try"))


def test_embedded_model_streams_and_reuses_its_cache(workspace):
    need_local_extra()
    options = {"sandbox": "none", "max_steps": 1, "settings": {"llm.max_output_tokens": 12}}
    with Agent(model="local/HuggingFaceTB/SmolLM2-135M-Instruct", **options) as agent:
        events = [*agent.stream("Count to twenty in words."), *agent.stream("And now to ten.")]
    first, second = (event.usage for event in events if event.type == "spend")
    assert sum(event.type == "delta" for event in events) > 2
    assert first.input_tokens <= second.cache_read_tokens < second.input_tokens
    assert events[-1].cost == 0
    with Agent(model=f"local/{workspace}", **options) as agent:
        assert "Could not load" in agent.run("Go").error
