"""The class that Harbor loads. It installs codeact in a task's container, runs it there and reports what it spent."""

import asyncio
import importlib.metadata
import shlex
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from harbor.agents.agent_auth_resolution import (
    ModelConnectionSpec,
    ProviderAccess,
    ResolvedModelConnection,
    require_api_key_for_default_endpoint,
)
from harbor.agents.capabilities import AgentCapabilities
from harbor.agents.installed.base import (
    ApiError,
    BaseInstalledAgent,
    ContextWindowExceededError,
    NonZeroAgentExitCodeError,
)
from harbor.environments.base import BaseEnvironment, HealthcheckError
from harbor.models.agent.context import AgentContext, ModelUsage

from codeact.errors import ConfigError, StorageError
from codeact.events import Result, Spend, Usage, total_cost
from codeact.harbor.archives import archives_for
from codeact.harbor.image import PROBE, Image
from codeact.harbor.options import CodeActOptions
from codeact.harbor.request import ROOT, Request
from codeact.runtime.certificates import host_certificates
from codeact.store.catalog import all_logs
from codeact.store.export import atif
from codeact.store.export.transcript import Transcript

_INSTALL = resources.files(__package__).joinpath("install.sh").read_text("utf-8")
_CONTROL = f"exec {ROOT}/agent -I -S {ROOT}/code/codeact/harbor/control.py"
_STOP_SECONDS = 60
# Harbor decides by an exception's class whether to try again, and whether the reward counts.
_ERRORS = {"model": ApiError, "context_overflow": ContextWindowExceededError}


class CodeAct(BaseInstalledAgent):
    """codeact as one of Harbor's installed agents."""

    capabilities = AgentCapabilities(
        atif=True, base_url=True, reasoning_effort=True, skills=True, mcp_servers=True, mcp_http_headers=True
    )
    options_model = CodeActOptions
    options: CodeActOptions
    MODEL_CONNECTION = ModelConnectionSpec(agent_provider_access=ProviderAccess(["LLM_API_KEY"], ["LLM_BASE_URL"]))
    _run_name: str | None = None

    @staticmethod
    def name() -> str:
        return "codeact"

    def version(self) -> str:
        return importlib.metadata.version("codeact")

    @classmethod
    def check_model_credentials(cls, connection: ResolvedModelConnection, **_: Any) -> None:
        require_api_key_for_default_endpoint(connection, cls.name())

    async def install(self, environment: BaseEnvironment) -> None:
        if not self.model_name:
            raise ConfigError("No model is set. Pass --model provider/name to `harbor run`.")
        image = Image.described_by((await self.exec_as_agent(environment, PROBE)).stdout or "")
        # An engine that mounts our folders is on this machine, where compressing takes longer than it saves.
        archives = await archives_for(image, compress=not environment.capabilities.mounted)
        await self.exec_as_root(environment, f"mkdir -p {ROOT}")
        for archive in archives:
            await environment.upload_file(archive, f"{ROOT}/{archive.name}")
        downloaded = f"{ROOT}/python/bin/python3"
        pythons = [each.path if each else downloaded for each in (image.agent_python, image.kernel_python)]
        await self.exec_as_root(environment, f"cd {ROOT} && set -- {shlex.join(pythons)}\n{_INSTALL}")

    async def run(self, instruction: str, environment: BaseEnvironment, context: AgentContext) -> None:
        """Have codeact do the task. Reaching a limit or getting stuck is no error, so that the work is graded."""
        name = uuid.uuid4().hex[:12]
        self._run_name = name
        await self._send(self._request(instruction, name), name, environment)
        try:
            done = await environment.exec(f"{_CONTROL} run {name}")
        except BaseException:
            # Harbor's timeout ends only our wait. The agent would go on working, and spending, during the verifier.
            await asyncio.shield(_stop(name, environment))
            raise
        output = f"{done.stdout or ''}\n{done.stderr or ''}"
        line = next((line for line in output.split("\n") if line.startswith("result {")), None)
        if line is None:
            await _stop(name, environment)
            raise NonZeroAgentExitCodeError(f"codeact crashed or was killed before its turn ended. {output.strip()}")
        result = Result[None].model_validate_json(line.removeprefix("result "))
        if result.status == "error":
            # If the model never got to act, a reward of 0 would say nothing of it.
            otherwise = RuntimeError if result.steps else HealthcheckError
            raise _ERRORS.get(result.error_kind or "", otherwise)(result.error)

    def populate_context_post_run(self, context: AgentContext) -> None:
        """Report from the conversation's log, which is whole up to the last request however the run ended."""
        logs = all_logs(self.logs_dir / "conversations" / self._run_name) if self._run_name else []
        if not logs:
            return
        try:
            transcript = Transcript.of(logs[0])
            trajectory = atif.write(transcript)
        except (ConfigError, StorageError) as error:
            self.logger.warning(f"There is no trajectory, and no count of tokens. {error}")
            return
        spends = transcript.spends
        for field, value in _usage(spends).items():
            setattr(context, field, value)
        context.model_usage = {
            model: ModelUsage(**_usage([each for each in spends if each.model == model]))
            for model in dict.fromkeys(each.model for each in spends)
        }
        context.metadata = {"status": transcript.listing.status, "steps": transcript.listing.steps}
        path = self.logs_dir / "trajectory.json"
        path.unlink(missing_ok=True)  # The container can write to this folder, and may have put a link there.
        with path.open("x", encoding="utf-8") as file:
            file.write(trajectory)

    def _request(self, instruction: str, name: str) -> Request:
        connection = self.model_connection
        model = {
            "llm.model": self.model_name,
            "llm.api_key": connection.api_key or None,
            "llm.base_url": connection.user_supplied_base_url or None,
        }
        return Request(
            instruction=self.render_instruction(instruction),
            settings=self.options.all_settings() | model,
            variables={**self.extra_env, **connection.env, **self.mcp_header_env.env},
            certificates=host_certificates(),
            mcp_servers={
                server.name: _mcp_server(server, self.mcp_header_env.refs.get(server.name, {}))
                for server in self.mcp_servers
            },
            skills_dir=self.skills_dir,
            log_folder=str(self.environment_logs_dir / "conversations" / name),
        )

    async def _send(self, request: Request, name: str, environment: BaseEnvironment) -> None:
        """Put the request where only the agent's user can read it. That may be the image's user, or the task's."""
        target = f"{ROOT}/runs/{name}.json"
        with tempfile.NamedTemporaryFile() as file:
            file.write(request.model_dump_json().encode())
            file.flush()
            await environment.upload_file(Path(file.name), target)
        await self.exec_as_agent(environment, f"mkdir -m 700 {ROOT}/runs/{name}")
        await self.exec_as_root(environment, f"chown $(stat -c %u {ROOT}/runs/{name}) {target} && chmod 600 {target}")


async def _stop(name: str, environment: BaseEnvironment) -> None:
    # The model may have deleted the task's folder, in which a command would start.
    await environment.exec(f"{_CONTROL} stop {name}", cwd="/", timeout_sec=_STOP_SECONDS)


def _mcp_server(server: Any, variables_by_header: Mapping[str, str]) -> dict[str, Any]:
    """Return one of Harbor's MCP servers as our settings have it. The task needs it, so it is required."""
    settings = {"type": server.transport, "required": True}
    if server.transport == "stdio":
        command, *arguments = (word.replace("${", "$${") for word in (server.command, *server.args))
        return settings | {"command": command, "args": arguments}
    headers = {header: f"${{{variable}}}" for header, variable in variables_by_header.items()}
    return settings | {"url": server.url, "headers": headers}


def _usage(spends: Sequence[Spend]) -> dict[str, Any]:
    usage = sum((each.usage for each in spends), Usage())
    return {
        "n_input_tokens": usage.input_tokens,
        "n_cache_tokens": usage.cache_read_tokens,
        "n_output_tokens": usage.output_tokens,
        "cost_usd": total_cost(each.cost for each in spends),
    }
