"""Each file here has the `get_config()` of one experiment. Their helpers are in `common/`."""
