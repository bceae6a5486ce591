"""All the models that one conversation uses. They share its ledger and its budget."""

import contextlib
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from codeact.config.profiles import chosen_models
from codeact.config.schema import ModelSettings, Settings
from codeact.errors import ConfigError
from codeact.events import Listener
from codeact.llm.defaults import choose_model, lacks_local_extra, missing_local_extra
from codeact.llm.endpoint import Endpoint
from codeact.llm.ledger import Ledger
from codeact.llm.model import Model, Slots
from codeact.llm.providers import FIRST_TRY_MODEL
from codeact.llm.scripted import ScriptedEndpoint, ScriptedModel

ModelChoice = str | ScriptedModel | None


class Models:
    """Makes each model on first use, and knows which is the main one."""

    def __init__(
        self,
        settings: Settings,
        record: Listener,
        ledger: Ledger,
        script: ScriptedModel | None = None,
        slots: Slots | None = None,
    ) -> None:
        self._slots = slots or contextlib.nullcontext()
        self.script = script
        self.main: str | None = None
        """The model or profile that the user has switched to."""
        self.may_use_first_try_model = True
        """Whether the embedded model is downloaded if none is set. Nobody may be there to be told of that."""
        self._ledger = ledger
        self._settings = settings
        self._record = record
        self._cache: dict[str, Model] = {}
        self._max_message_chars: dict[str | None, int] = {}

    @property
    def max_message_chars(self) -> int:
        """Return how long a tool's result may be for the main model."""
        if self.main not in self._max_message_chars:
            self._max_message_chars[self.main] = chosen_models(self._settings, self.main)[0].max_message_chars
        return self._max_message_chars[self.main]

    def check_budget(self) -> None:
        self._ledger.check(self._settings.core.max_budget_per_task, self._record)

    def get(self, choice: ModelChoice = None, arguments: Mapping[str, Any] | None = None) -> Model:
        """Return the model or profile of this name, or else the main one.

        The model is cached, so it keeps what it has learnt of its server.
        """
        choice = choice or self.main
        key = repr((choice, arguments))
        if key not in self._cache:
            self._cache[key] = self.new(choice, arguments)
        return self._cache[key]

    def new(self, choice: ModelChoice = None, arguments: Mapping[str, Any] | None = None) -> Model:
        """Make a model. Keys of `[llm]` in `arguments` override those settings, and the others go to litellm."""
        given = {_SETTING_FOR.get(key, key): value for key, value in (arguments or {}).items()}
        ours = {key: given.pop(key) for key in ModelSettings.model_fields if key in given}
        name = ours.pop("model", None) or (choice if isinstance(choice, str) else None)
        main, *fallbacks = chosen_models(self._settings, name)
        main = _overridden(main, ours)
        script = choice if isinstance(choice, ScriptedModel) else self.script
        if script:
            return Model([ScriptedEndpoint(script, main, self._record)], self._record, self.check_budget, self._slots)
        name = choose_model(main)[0]
        if name == FIRST_TRY_MODEL and not (main.model or self.may_use_first_try_model):
            raise ConfigError("This needs a model, and none is set. Start codeact with --model, or a provider's key.")
        endpoints = [Endpoint(name, main, self._record, given)]
        endpoints += [Endpoint(each.model or name, each, self._record) for each in fallbacks]
        if lacking := next((each.name for each in endpoints if lacks_local_extra(each.name)), None):
            is_chosen = bool(main.model) or lacking != name
            raise missing_local_extra(lacking, is_chosen, self._settings.core.workspace_base)
        return Model(endpoints, self._record, self.check_budget, self._slots)


_SETTING_FOR = {"api_base": "base_url", "max_tokens": "max_output_tokens", "model_id": "model", "endpoint": "base_url"}


def _overridden(settings: ModelSettings, values: dict[str, Any]) -> ModelSettings:
    if values.get("base_url", settings.base_url) != settings.base_url:
        # A key must never be sent to another endpoint than its own.
        values = {"api_key": None, "extra_headers": {}} | values
    try:
        return ModelSettings(**{key: getattr(settings, key) for key in settings.model_fields_set} | values)
    except ValidationError as error:
        problem = error.errors()[0]
        raise ConfigError(f"The model's argument {problem['loc'][0]} is not valid: {problem['msg']}.") from None
