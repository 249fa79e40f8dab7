"""One `get_config()` for each experiment."""
