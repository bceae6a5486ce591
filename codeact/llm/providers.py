"""The providers that we suggest, each with the variable for its key and a model."""

from typing import NamedTuple


class Provider(NamedTuple):
    """A provider hosts models, and takes a key."""

    name: str
    key_variable: str
    model: str


FIRST_TRY_MODEL = "local/ibm-granite/granite-3.3-2b-instruct"
FIRST_TRY_DOWNLOAD = "5.1 GB"
FIRST_TRY_WINDOW = 8192
"""The model's own window is 16 times this, and to fill it would take a processor hours and 20 GB."""

PROVIDERS = (
    Provider("Anthropic", "ANTHROPIC_API_KEY", "anthropic/claude-sonnet-5-5"),
    Provider("OpenAI", "OPENAI_API_KEY", "openai/gpt-6.2-sol"),
    Provider("Google Gemini", "GEMINI_API_KEY", "gemini/gemini-pro-latest"),
    Provider("OpenRouter", "OPENROUTER_API_KEY", "openrouter/anthropic/claude-sonnet-5.5"),
    Provider("DeepSeek", "DEEPSEEK_API_KEY", "deepseek/deepseek-v4-pro"),
    Provider("Mistral", "MISTRAL_API_KEY", "mistral/mistral-large-latest"),
    Provider("xAI", "XAI_API_KEY", "xai/grok-latest"),
    Provider("Groq", "GROQ_API_KEY", "groq/openai/gpt-oss-120b"),
)
MODEL_FOR_KEY = {provider.key_variable: provider.model for provider in PROVIDERS}
HOW_TO_SET_A_MODEL = (
    f"To use a provider, export its key as one of {', '.join(MODEL_FOR_KEY)}. "
    "To use your own server, such as Ollama or vLLM, export LLM_MODEL=openai/NAME and its URL as LLM_BASE_URL."
)
