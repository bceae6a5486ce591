"""The tasks of the `everyday` benchmark, and the tools that some of them give the agent."""
