"""Reads what earlier releases stored in a `model.npz`, in today's terms.

Format 1 has `counts`, a Mixture's three fields, and perhaps `specificity`.
Format 2 adds the tokeniser, `kinds` and the inventory, with the examples inside the file.
Format 3 moves the examples to `model.examples.npz`. It adds the densities of unsplit words, the
attention, the user's merges and names, and any energy's parameters.
Format 4, today's, has the settings within a provenance, and lists the edits made since training.
With an external encoder it adds the views' scaling and the substitutes.

This module imports no JAX, so that old configs can be read without it.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

from embedcore.legacy import stored_tokenizer

# Options that models of formats 3 and 4 may record, with the values that `entailment.py` now fixes.
REMOVED_OPTIONS: dict[str, float] = {
    "related": 0.3,
    "frequency_prior": 0.2,
    "prior_strength": 4.0,
    "typical_variance": 1.0,
    "variance_spread": 0.05,
}

# Options for steps that today's `finish` lacks, with the values that turned those steps off. A warm
# start keeps its model's means and context encoder, so it never applied either.
REMOVED_STEPS: dict[str, float] = {"context_share": 0.0, "nearness_power": 0.0}

# Format 2 stored no attention and no variance. With these, today's code gives its tags.
_FORMAT_2_DISTANCES = np.abs(np.arange(-20, 21))
_FORMAT_2_ARRAYS = {
    "attention_nearness": np.maximum(_FORMAT_2_DISTANCES, 1).astype(np.float32) ** -0.5,
    "attention_beyond": np.float32(1),
    "attention_half_trusted": np.float32(2),
    "variance": np.float32(1 / 28),
}


def upgrade_header(stored: Mapping[str, Any], counts: np.ndarray) -> dict[str, Any]:
    """Returns the header of a model of any format, with all the keys of today's."""
    header = dict(stored)
    header.setdefault("converged", None)
    header.setdefault("energy_params", None)
    header.setdefault("sense_names", {})
    header.setdefault("merged", [])
    header.setdefault("encoder_name", "")
    if header["format_version"] < 4:
        header["tokenizer"] = stored_tokenizer(stored).to_json()
    if "provenance" not in header:
        header["provenance"] = {"settings": header["settings"]}
    if "edits" not in header:
        header["edits"] = _infer_edits(header, counts)
    return header


def upgrade_arrays(stored: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Returns the arrays of a model of any format, with those that a format 2 inventory lacked."""
    arrays: dict[str, Any] = dict(stored)
    has_inventory = "sizes" in arrays
    if has_inventory:
        arrays.setdefault("is_fitted", arrays["sizes"] > 1)  # Only split words had a density.
        for name, array in _FORMAT_2_ARRAYS.items():
            arrays.setdefault(name, array)
    return arrays


def _infer_edits(header: Mapping[str, Any], counts: np.ndarray) -> list[str]:
    """Lists the edits that a model shows, for the formats that did not record them.

    An edit that came from a warm start's model can't be told from one made to this model.
    """
    edited_words = {
        "guessed words": [header["words"][row] for row in np.flatnonzero(counts == 0)],
        "merged senses": header["merged"],
        "named senses": list(header["sense_names"]),
    }
    return [f"{edit}, as for {words[0]!r}" for edit, words in edited_words.items() if words]


def upgrade_settings(stored: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the stored settings that mean the same today, for a warm start to inherit."""
    removed = REMOVED_OPTIONS | REMOVED_STEPS
    settings = {name: value for name, value in stored.items() if name not in removed}
    if _is_before_format_3(stored):
        del settings["sense_sharpness"]
        settings.pop("sense_likeness", None)  # It had another meaning.
    return settings


def stored_variance_spread(stored: Mapping[str, Any], default: float) -> float | None:
    """Returns the log variance per unit of breadth with which a model's variances were learned.

    A model records it if it was still an option. Before format 3, the variances had no set spread,
    and the result is None.
    """
    if _is_before_format_3(stored):
        return None
    return stored.get("variance_spread", default)


def _is_before_format_3(settings: Mapping[str, Any]) -> bool:
    """Tells a model's age by an option of formats 1 and 2, since saving changes its format."""
    return "sense_sharpness" in settings
