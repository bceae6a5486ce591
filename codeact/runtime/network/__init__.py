"""The filter through which a sandbox, and the pages that a search reads, reach the network."""
