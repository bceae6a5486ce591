"""`apply_patch`: changes several files at once, from a patch in OpenAI's format."""
