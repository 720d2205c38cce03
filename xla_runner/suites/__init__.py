"""Many modules at once: parallel runs, golden folders and the pytest plugin."""
