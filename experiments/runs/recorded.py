"""A run keeps the settings that it began with, whatever today's defaults are."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from embedcore import functions
from embedcore.archive import PathLike
from experiments.runs.ownership import require_no_strangers
from experiments.runs.workdir import affects_model, flatten, recorded_config


def with_recorded_settings(
    config: ConfigDict, workdir: PathLike, before: Mapping[str, Any]
) -> ConfigDict:
    """A copy of `config` whose unset settings are those of the run in `workdir`, if it has one.

    Args:
        before: For each setting added since the first release, the value that behaves as
            facetmix did without it. It applies to a run that recorded no such setting.
    """
    folder = Path(workdir).expanduser()
    require_no_strangers(folder)  # Now, because reading the data may take hours.
    recorded = None if config.overwrite else recorded_config(folder)
    if recorded is None:
        return config
    config, kept = copy.deepcopy(config), []
    settings = flatten(config.to_dict())
    for key, value in (dict(before) | flatten(recorded)).items():
        *path, name = key.split(".")
        if key not in settings or not affects_model(key):
            continue
        section = config[".".join(path)] if path else config
        value = tuple(value) if isinstance(value, list) else value
        # Only the user's config can supply a function. Without it, the workdir refuses the run.
        is_function = str(value).startswith(functions.PREFIX)
        if name in getattr(section, "unset", ()) and value != settings[key] and not is_function:
            section[name] = value
            kept.append(f"{key}={value}")
    if kept:
        print(f"Keeping the settings that {workdir} began with: {', '.join(kept)}.")
    return config
