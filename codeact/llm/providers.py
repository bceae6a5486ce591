"""The model that we suggest for each provider."""

FIRST_TRY_MODEL = "local/HuggingFaceTB/SmolLM2-1.7B-Instruct"
MODEL_FOR_KEY = {
    "ANTHROPIC_API_KEY": "anthropic/claude-sonnet-5-5",
    "OPENAI_API_KEY": "openai/gpt-6.2-sol",
    "GEMINI_API_KEY": "gemini/gemini-pro-latest",
    "OPENROUTER_API_KEY": "openrouter/anthropic/claude-sonnet-5.5",
    "DEEPSEEK_API_KEY": "deepseek/deepseek-v4-pro",
    "MISTRAL_API_KEY": "mistral/mistral-large-latest",
    "XAI_API_KEY": "xai/grok-latest",
    "GROQ_API_KEY": "groq/openai/gpt-oss-120b",
}
