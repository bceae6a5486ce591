"""How Python values travel between code in the sandbox and the host.

A value goes as JSON, with a tag on each part that JSON lacks, and with binary data beside it. Reading one builds
plain data, or hands a library one of its formats that run no code. A value arrives whole, or `CannotTravel` says why.
"""
