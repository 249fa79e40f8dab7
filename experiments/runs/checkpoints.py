"""Stores and restores the state of training, and the stages of the work that follows it.

A checkpoint is a numbered folder. It has the state's arrays in `state/`, as Orbax writes them, and
in `run.json` the run's record (see `run_settings.py`) with a checksum of each array.
"""

import contextlib
import json
import logging
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from etils import epy
from numpy.typing import ArrayLike

from embedcore import archive
from embedcore.errors import InputError, require
from experiments import legacy
from experiments.data.cache import digest
from experiments.runs.console import require_temporary_room
from experiments.runs.devices import gather
from experiments.runs.run_files import is_checkpoint, read_record

with epy.lazy_imports():  # Reading a checkpoint's record needs neither.
    import jax
    import orbax.checkpoint as ocp

FORMAT_VERSION = 3

_State = TypeVar("_State")


class Checkpoint(NamedTuple):
    path: Path
    record: dict[str, Any]


class Damaged(InputError):
    """A checkpoint's files are missing or altered, as when a drive had not finished syncing."""


def save(folder: Path, state: object, record: Mapping[str, Any]) -> Path:
    """Adds a checkpoint to `folder`, and returns its path. It appears whole or not at all."""
    # Orbax refuses empty arrays, and there is nothing in them to keep.
    arrays = {name: array for name, array in _named_arrays(state).items() if array.size}
    full_record = dict(record, format_version=FORMAT_VERSION, checksums=_checksums(arrays))
    last_number = max((int(path.name) for path in _newest_first(folder)), default=0)
    partial = folder / ".partial-checkpoint"
    try:
        with _written_locally(arrays, full_record) as scratch:
            for file in filter(Path.is_file, scratch.rglob("*")):
                _copy_durably(file, partial / file.relative_to(scratch))
        return partial.rename(folder / str(last_number + 1))
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def restore(checkpoint: Checkpoint, like: _State) -> _State:
    """Returns a checkpoint's state, as NumPy arrays in the structure of `like`."""
    checkpointer = _checkpointer()
    try:
        restored = checkpointer.restore((checkpoint.path / "state").absolute())
        stored = {name: np.asarray(array) for name, array in restored.items()}
    except Exception as error:  # Orbax raises many kinds, plain Exception among them.
        raise Damaged(f"{checkpoint.path} is damaged.") from error
    if _checksums(stored) != checkpoint.record["checksums"]:
        raise Damaged(f"{checkpoint.path} is damaged.")

    fresh = _named_arrays(like)
    arrays = legacy.upgrade_checkpoint(stored, fresh, checkpoint.record)
    require(
        _nonempty_shapes(arrays) == _nonempty_shapes(fresh),
        f"{checkpoint.path} was written by a version of facetmix with a different checkpoint "
        "layout. Delete that folder and add --config.overwrite, or choose another --workdir.",
    )
    leaves = [arrays.get(name, empty_array) for name, empty_array in fresh.items()]
    return jax.tree.unflatten(jax.tree.structure(like), leaves)


def readable(folder: Path) -> Iterator[Checkpoint]:
    """Yields each checkpoint in `folder` whose record can be read, newest first."""
    for path in _newest_first(folder):
        record = read_record(path)
        if record is None:
            continue
        version = record["format_version"]
        require(
            version <= FORMAT_VERSION,
            f"{path} has format version {version}, and this facetmix reads up to "
            f"{FORMAT_VERSION}. Upgrade facetmix.",
        )
        yield Checkpoint(path, legacy.upgrade_record(record, version))


def keep_only(folder: Path, *kept: Path | None) -> None:
    """Removes every other checkpoint in `folder`."""
    for path in _newest_first(folder):
        if path not in kept:
            # It is renamed first, so that a kill never leaves half a checkpoint under its number.
            shutil.rmtree(path.rename(path.with_name(f".partial-{path.name}")))


def _newest_first(folder: Path) -> list[Path]:
    """Lists the checkpoints in `folder`, without any numbered folder that is a user's."""
    paths = [path for path in folder.glob("*") if path.name.isdecimal() and is_checkpoint(path)]
    return sorted(paths, key=lambda path: int(path.name), reverse=True)


def _named_arrays(state: object) -> dict[str, np.ndarray]:
    """Returns a pytree's leaves, under dotted names such as "params.means"."""
    return {
        jax.tree_util.keystr(path, simple=True, separator="."): np.asarray(leaf)
        for path, leaf in jax.tree_util.tree_leaves_with_path(state)
    }


def _checksums(arrays: Mapping[str, np.ndarray]) -> dict[str, int]:
    return {name: zlib.crc32(array.tobytes()) for name, array in arrays.items()}


def _nonempty_shapes(arrays: Mapping[str, np.ndarray]) -> dict[str, tuple[int, ...]]:
    return {name: array.shape for name, array in arrays.items() if array.size}


def _checkpointer() -> "ocp.Checkpointer":
    # Each process holds the whole state, so none waits for another.
    process = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=process, active_processes={process})
    handler = ocp.PyTreeCheckpointHandler(multiprocessing_options=alone)
    return ocp.Checkpointer(handler, multiprocessing_options=alone)


@contextlib.contextmanager
def _written_locally(arrays: Mapping[str, np.ndarray], record: Mapping[str, Any]) -> Iterator[Path]:
    """Yields a temporary folder that holds a checkpoint's files.

    Orbax takes file locks as it writes, and the workdir may be on a drive that has none.
    """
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


# The stages of `mixtures.finish`. Their results are kept, so that a stopped run repeats none.

StageKeeper = Callable[[str, Callable[[], Any]], list[Any]]

_STAGES_FOLDER = re.compile(r"\.finishing-[0-9a-f]{12}")


_STAGES_LAYOUT = 2  # Raise it when a stage's arrays change, so that an older stage is done again.


def stage_keeper(folder: Path, dependencies: Iterable[object]) -> StageKeeper:
    """Returns a `keep` for `mixtures.finish`, whose results hold for equal `dependencies`."""
    all_dependencies = [*dependencies, jax.device_count(), _STAGES_LAYOUT]
    stages_folder = folder / f".finishing-{digest(all_dependencies)[:12]}"

    def keep(name: str, compute: Callable[[], Iterable[ArrayLike]]) -> list[np.ndarray]:
        path = stages_folder / f"{name}.npz"
        stored = _read_stage(path)
        # The hosts compute together, or not at all.
        every_host_has_it = gather(stored is not None).all()
        if stored is not None and every_host_has_it:
            return stored
        arrays = [np.asarray(array) for array in compute()]
        if jax.process_index() == 0:
            numbered = {str(number): array for number, array in enumerate(arrays)}
            archive.write(path, kind="stage", version=1, header={}, arrays=numbered)
        return arrays

    return keep


def _read_stage(path: Path) -> list[np.ndarray] | None:
    try:
        _, arrays = archive.read(path, kind="stage", version=1)
    except InputError:  # The file is missing or damaged.
        return None
    return list(arrays.values())


def remove_stages(folder: Path) -> None:
    for path in folder.glob(".finishing-*"):
        if _STAGES_FOLDER.fullmatch(path.name):
            shutil.rmtree(path)
