"""Numbered checkpoints: a state written by Orbax, beside a record of the run that it belongs to."""

import contextlib
import json
import logging
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from embedcore.errors import InputError, require
from experiments.legacy import migrated, migrated_arrays
from experiments.runs.console import require_temporary_room
from experiments.runs.contents import is_checkpoint, read_record

FORMAT_VERSION = 3


class Damaged(InputError):
    """A checkpoint's files are missing or altered, as when a drive had not finished syncing."""


def _named_leaves(state: Any) -> dict[str, np.ndarray]:
    leaves = jax.tree_util.tree_leaves_with_path(state)
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in leaves
    }


def _checksums(arrays: Mapping[str, np.ndarray]) -> dict[str, int]:
    return {name: zlib.crc32(array.tobytes()) for name, array in arrays.items()}


def _checkpointer() -> Any:
    import orbax.checkpoint as ocp

    # Each process holds the whole state, so none waits for another.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


def newest_first(folder: Path) -> list[Path]:
    """The checkpoints in `folder`, without any that a run did not write."""
    numbered = (path for path in folder.glob("*") if path.name.isdecimal())
    return sorted(filter(is_checkpoint, numbered), key=lambda path: -int(path.name))


def records(folder: Path) -> Iterator[tuple[Path, dict[str, Any]]]:
    """Each checkpoint whose record can be read, newest first."""
    for path in newest_first(folder):
        if not (record := read_record(path)):
            continue
        require(
            record["format_version"] <= FORMAT_VERSION,
            f"{path} has format version {record['format_version']}, and this facetmix reads up to "
            f"{FORMAT_VERSION}. Upgrade facetmix.",
        )
        yield path, migrated(record, record["format_version"])


def save(folder: Path, state: Any, record: Mapping[str, Any]) -> Path:
    """Adds a checkpoint, which appears whole or not at all."""
    # Orbax refuses empty arrays, and there is nothing in them to keep.
    arrays = {name: leaf for name, leaf in _named_leaves(state).items() if leaf.size}
    record = {**record, "format_version": FORMAT_VERSION, "checksums": _checksums(arrays)}
    number = max((int(path.name) for path in newest_first(folder)), default=0) + 1
    partial = folder / ".partial-checkpoint"
    try:
        with _written_locally(arrays, record) as scratch:
            for file in filter(Path.is_file, scratch.rglob("*")):
                _copy_durably(file, partial / file.relative_to(scratch))
        return partial.rename(folder / str(number))
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextlib.contextmanager
def _written_locally(arrays: Mapping[str, np.ndarray], record: Mapping[str, Any]) -> Iterator[Path]:
    """Orbax takes file locks as it writes, so it writes to the local disk."""
    # Once a write has failed, TensorStore's threads print tracebacks that nothing can catch.
    require_temporary_room(sum(array.nbytes for array in arrays.values()))
    with contextlib.ExitStack() as stack:
        # If the disk fills up even so, each of Orbax's threads would log the failure too.
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.ERROR)
        try:
            # After a failure, those threads may still be writing as the folder is removed.
            folder = tempfile.TemporaryDirectory(prefix="facetmix-", ignore_cleanup_errors=True)
            scratch = Path(stack.enter_context(folder))
            _checkpointer().save(scratch / "state", arrays)
            (scratch / "run.json").write_text(json.dumps(record))
        except (ValueError, OSError) as error:  # TensorStore's full disk is a ValueError.
            raise InputError(
                f"Could not write a checkpoint in {tempfile.gettempdir()}, which may be full. "
                "Set TMPDIR to another folder, and run the same command again."
            ) from error
        yield scratch


def _copy_durably(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    with target.open("rb+") as file:
        os.fsync(file.fileno())


def remove(path: Path) -> None:
    """Renames first, so that a kill never leaves half a checkpoint under its number."""
    shutil.rmtree(path.rename(path.with_name(f".partial-{path.name}")))


def restore(path: Path, record: Mapping[str, Any], like: Any) -> Any:
    """The state at `path`, as NumPy arrays in the structure of `like`."""
    checkpointer = _checkpointer()
    try:
        stored = checkpointer.restore((path / "state").absolute())
        arrays = {name: np.asarray(array) for name, array in stored.items()}
    except Exception as error:  # Orbax raises many kinds, plain Exception among them.
        raise Damaged(f"{path} is damaged.") from error
    if _checksums(arrays) != record["checksums"]:
        raise Damaged(f"{path} is damaged.")
    expected = _named_leaves(like)
    if record["format_version"] == 1:
        print("That run is of facetmix 0.1. It goes on from its parameters, by today's algorithm.")
        arrays = migrated_arrays(arrays, expected, record)
    require(
        {name: array.shape for name, array in arrays.items() if array.size}
        == {name: array.shape for name, array in expected.items() if array.size},
        f"{path} was written by a version of facetmix whose trainer kept other arrays. "
        "Start again with --config.overwrite, or choose another --workdir.",
    )
    return jax.tree.unflatten(jax.tree.structure(like), (expected | arrays).values())
