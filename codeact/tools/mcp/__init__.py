"""Makes the tools of MCP servers our own, through the official SDK.

Start reading in `servers.py`. The SDK is an extra and slow to import, so only `session.py`, `transports.py` and
`oauth.py` import it at the top, and they are loaded when a server starts.
"""
