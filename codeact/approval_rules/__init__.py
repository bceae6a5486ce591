"""Which calls need no approval: those that a rule of `security.allow` covers, and commands that plainly only read."""

from codeact.approval_rules.rules import allows_read_only, covers, rules_for

__all__ = ["allows_read_only", "covers", "rules_for"]
