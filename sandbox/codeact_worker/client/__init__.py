"""What code in the sandbox uses to call the worker, and through it the user's tools on the host."""
