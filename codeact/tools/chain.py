"""`chain`: two tools as one."""

import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from codeact.errors import DefinitionError
from codeact.portal import run_async
from codeact.tools.arguments import validated, validated_in_thread
from codeact.tools.collect import as_tool
from codeact.tools.function import marked
from codeact.tools.tool import REQUIRED, Tool


def chain(
    tool1: Any, tool2: Any, name: str | None = None, description: str | None = None
) -> Callable[..., Awaitable[Any]]:
    """Return a tool that runs `tool1`, then `tool2` on its result. Called directly, it is an async function.

    The result feeds the first parameter of `tool2` that `tool1` lacks, else their first shared one.
    The other parameters of both become the chain's, with their types and defaults.
    """
    first = as_tool(tool1)
    second = as_tool(tool2)
    if not second.inputs:
        raise DefinitionError(f"{second.name} cannot follow {first.name} in a chain: it takes no argument.")
    piped_input = next((key for key in second.inputs if key not in first.inputs), next(iter(second.inputs)))
    others = {key: each for key, each in second.inputs.items() if key != piped_input}
    inputs = {**first.inputs, **{key: each for key, each in others.items() if key not in first.inputs}}

    async def handle(**arguments: Any) -> Any:
        result = await first.handler(**{key: arguments[key] for key in first.inputs if key in arguments})
        passed = {key: arguments[key] for key in others if key in arguments}
        return await second.handler(**await validated_in_thread(second, {**passed, piped_input: result}))

    combined = Tool(
        name or f"{first.name}_{second.name}"[:64],
        description or f"{first.description} Then, on its result: {second.description}".strip(),
        dict(sorted(inputs.items(), key=lambda pair: pair[1].default is not REQUIRED)),
        second.output_type,
        handle,
        can_use_prior_results=first.can_use_prior_results,
        has_own_timeout=first.has_own_timeout or second.has_own_timeout,
        files=first.files | second.files,
    )
    signature = inspect.Signature(
        [
            inspect.Parameter(
                key, inspect.Parameter.POSITIONAL_OR_KEYWORD, default=each.default, annotation=each.annotation
            )
            for key, each in combined.inputs.items()
        ],
        return_annotation=combined.output_type,
    )

    async def chained(*args: Any, **kwargs: Any) -> Any:
        return await run_async(handle(**validated(combined, dict(signature.bind(*args, **kwargs).arguments))))

    chained.__name__ = combined.name
    chained.__qualname__ = combined.name
    chained.__doc__ = combined.description
    chained.__signature__ = signature  # type: ignore[attr-defined]
    chained.__annotations__ = {key: each.annotation for key, each in inputs.items()} | {"return": combined.output_type}
    return marked(chained, combined)
