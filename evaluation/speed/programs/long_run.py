"""Take many steps in one run, with the model in the environment. The scripted server chooses what they do."""

import sys

from codeact import Agent

with Agent(max_steps=int(sys.argv[1]), settings={"llm.supports_vision": True}) as agent:
    result = agent.run("Keep going")
sys.exit(result.error)
