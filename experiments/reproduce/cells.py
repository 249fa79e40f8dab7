"""Running a method over seeds, as a sweep does, and collecting its records."""

import dataclasses
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from configs import methods
from embedcore.errors import require
from experiments import gmkl, moe
from experiments.data.vectors import default_gate_vectors
from experiments.runs import cli
from experiments.scoring.records import THIS_MODEL, Record, once_each, select
from experiments.scoring.runs import Run

SEEDS = (0, 1, 2)


@dataclasses.dataclass(frozen=True)
class Lab:
    """Where the runs are kept. Each is an ordinary workdir, so a table that was stopped resumes."""

    folder: Path
    gate_vectors: str = ""  # By default, GloVe.
    seeds: Sequence[int] = SEEDS

    def workdir(self, method: str, data: str, seed: int) -> Path:
        return self.folder / data / re.sub(r"\W+", "-", method).strip("-") / f"seed={seed}"

    def run(
        self, method: str, config_file: str, data: str, *settings: str, seeds: Sequence[int] = ()
    ) -> list[Record]:
        """The records of a config with `settings`, named `method`, and those of its baselines."""
        path, records = str(methods.path_of(config_file)), []
        is_of_facets = "gate" in methods.preset(config_file)
        if is_of_facets and "gate.vectors=corpus" not in settings:
            require(
                self.gate_vectors or default_gate_vectors(),
                "These tables need GloVe, and there is no network. Give a file as VECTORS=FILE.",
            )
            settings = (f"gate.vectors={self.gate_vectors}", *settings)
        for seed in seeds or self.seeds:
            flags = [
                f"--config.{each}" for each in [f"data.name={data}", f"seed={seed}", *settings]
            ]
            config, _ = cli.parse(["reproduce", *flags], path)
            workdir = self.workdir(method, data, seed)
            print(f"\n{method}, on {data}, with seed {seed}", flush=True)
            (moe if is_of_facets else gmkl).run_cell(config, workdir)
            for record in Run.open(str(workdir)).records:
                name = method if record.method == THIS_MODEL else record.method
                records.append(dataclasses.replace(record, method=name, note=""))
        return records


def in_order(records: Iterable[Record], names: Sequence[str]) -> list[Record]:
    """Those of the methods `names`, in order. A baseline that several runs scored comes once."""
    once = once_each(records)
    return [record for name in names for record in select(once, method=name)]
