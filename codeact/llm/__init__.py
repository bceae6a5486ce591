"""Models, through litellm. Call formats and providers' quirks stay in here."""
