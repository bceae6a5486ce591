"""All that the host shares with the worker: the channel, what travels on it, and the formats that both ends read.

The host imports nothing else of the worker, and this package imports nothing else of it either.
"""
