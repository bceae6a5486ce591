"""Works out what taking turns back would change, and then changes it. Start with `planner.py`."""
