"""Kills a trainer at random moments, and checks that it still ends with the same model.

    python -m experiments.runs.kill_check gmkl --config.data.name=sample

Flags that are not listed here go to the trainer.
"""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from embedcore.errors import require
from experiments.runs.console import short_errors

_POLL_SECONDS = 0.005


def _saves(workdir: Path) -> int:
    """By the folders' names alone: the trainer may remove one while it is being opened."""
    names = (path.name for path in workdir.glob("checkpoints/*"))
    return max((int(name) for name in names if name.isdecimal()), default=0)


def _log(workdir: Path) -> Path:
    return workdir.with_suffix(".log")


def _launch(command: Sequence[str], workdir: Path) -> subprocess.Popen[bytes]:
    # Saving at every chance puts many of the kills in the middle of a save.
    flags = [f"--workdir={workdir}", "--config.checkpoint_seconds=0"]
    with _log(workdir).open("ab") as log:
        return subprocess.Popen([*command, *flags], stdout=log, stderr=log)


def _finish(process: subprocess.Popen[bytes], workdir: Path) -> None:
    require(process.wait() == 0, f"The trainer failed:\n{_log(workdir).read_text()[-2000:]}")


def run_uninterrupted(command: Sequence[str], workdir: Path) -> list[float]:
    """Returns the seconds from the launch to the first save, between saves, and to the end."""
    moments = [time.monotonic()]
    with _launch(command, workdir) as process:
        while process.poll() is None:
            moments += [time.monotonic()] * (_saves(workdir) + 1 - len(moments))
            time.sleep(_POLL_SECONDS)
        _finish(process, workdir)
    return np.diff([*moments, time.monotonic()]).tolist()


def run_with_kills(
    command: Sequence[str], workdir: Path, moments: Sequence[tuple[int, float]]
) -> Iterator[str]:
    """Sends SIGKILL at each moment, given as a number of saves and the seconds after that."""
    for saves, delay in moments:
        saves_before = _saves(workdir)
        with _launch(command, workdir) as process:
            # Each launch makes progress, or every later kill would land in start-up.
            awaited = saves and max(saves, saves_before + 1)
            while process.poll() is None and _saves(workdir) < awaited:
                time.sleep(_POLL_SECONDS)
            time.sleep(delay)
            if process.poll() is not None:
                _finish(process, workdir)
                return
            process.kill()
        require(_saves(workdir) >= saves_before, "A checkpoint was lost.")
        was_writing = any(workdir.rglob(".partial-*"))
        yield f"killed after {_saves(workdir)} saves" + ", with a file half written" * was_writing
    _finish(_launch(command, workdir), workdir)
    require("damaged" not in _log(workdir).read_text(), "A checkpoint was damaged.")


def require_same_model(first: Path, second: Path) -> None:
    with np.load(first / "model.npz") as expected, np.load(second / "model.npz") as found:
        for name in expected:
            require(np.array_equal(expected[name], found[name]), f"The models differ in {name}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("trainer", choices=["moe", "gmkl"])
    parser.add_argument("--kills", type=int, default=20)
    own, trainer_flags = parser.parse_known_args()
    command = [sys.executable, "-m", f"experiments.{own.trainer}", *trainer_flags]
    with short_errors(), tempfile.TemporaryDirectory() as scratch:
        reference = Path(scratch, "uninterrupted")
        run_uninterrupted(command, reference)
        # The first run fills the caches, so its times would put every early kill far too late.
        stages = run_uninterrupted(command, Path(scratch, "timed"))
        kills = 0
        # A run that finishes before its last kills is checked, and another takes the rest.
        while kills < own.kills:
            workdir = Path(tempfile.mkdtemp(dir=scratch))
            spread = np.linspace(0, len(stages) - 1, own.kills - kills).round().astype(int)
            moments = [(stage, random.uniform(0, stages[stage])) for stage in spread]
            for outcome in run_with_kills(command, workdir, moments):
                kills += 1
                print(f"{kills:3}: {outcome}", flush=True)
            require_same_model(reference, workdir)
        print(f"After {kills} kills, the model is the uninterrupted run's, bit for bit.")


if __name__ == "__main__":
    main()
