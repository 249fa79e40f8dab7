"""Records a release with its own code, as two archives beside this file.

From an empty folder: PYTHONPATH=CHECKOUT_OF_THE_RELEASE python PATH/TO/record.py NAME
"""

import json
import re
import shutil
import sys
import tarfile
from pathlib import Path

import numpy as np
import survey

import configs
from configs.common.tracking import flatten
from experiments import explore
from experiments.runs.cli import load_config

ROOT = Path(configs.__file__).parent.parent


def write_data():
    random = np.random.default_rng(0)
    rows = ["name,text,kind"]
    for row in range(48):
        groups = [f"kind{row % 3}", f"town{row % 4}"]
        words = (f"{group}w{word}" for group in groups for word in random.integers(6, size=8))
        rows.append(f"item {row},{' '.join(words)},{groups[0]}")
    Path("shop.csv").write_text("\n".join(rows))
    spanish = ["name,text,kind,price"]
    for number, (name, text, kind) in enumerate(row.split(",") for row in rows[1:]):
        more = ["el nuevo largo", "https://tienda.org/a", "la casa"][number % 3]
        spanish.append(f'{name},"{[text, more]}",{kind},${number}.50')
    Path("tienda.csv").write_text("\n".join(spanish))
    topics = [["rock", *(f"{topic}{n}" for n in range(8))] for topic in ("music", "stone")]
    lines = (" ".join(random.choice(topics[line % 2], 40)) for line in range(200))
    lines = (f"{line} New York" if len(line) % 2 else line for line in lines)
    Path("prose.txt").write_text("\n".join(lines))
    Path("more.csv").write_text("name,text\nadded,kind1w2 town0w3")


def surface():
    config_files = (
        path for path in ROOT.glob("configs/*.py") if "def get_config" in path.read_text()
    )
    return {
        "flags": {
            name: survey.flags(f"experiments.{name}") for name in ("explore", "score", "benchmark")
        },
        "configs": {path.name: flatten(load_config(str(path)).to_dict()) for path in config_files},
    }


def main(name):
    write_data()
    for run, (command, step) in survey.RUNS.items():
        small = "--config.gate.hidden=4" if command[0] == "moe" else "--config.model.dim=4"
        command = [*command, small]
        survey.run(command, run)
        survey.run(command, f"{run}-stopped", stop_after=step)
        answers = survey.answers(Path(run, "model.npz"))
        Path(f"{run}.answers.json").write_text(json.dumps(answers))
    shutil.copytree("facets", "facets-edited")
    explore.main(["facets-edited", "add", "more.csv"])
    explore.main(["facets-edited", "rename", "1=kind"])
    shutil.copytree("facets-spanish", "facets-spanish-edited")
    explore.main(["facets-spanish-edited", "remove", "item 7"])
    explore.main(["facets-spanish-edited", "rename", "price=cost"])
    for report in Path().glob("*/report.html"):  # Its start shows that a run wrote it.
        report.write_bytes(report.read_bytes()[:1000])
    Path("surface.json").write_text(json.dumps(surface()))
    manual = {
        page.name: re.findall(r"^```(python|bash)\n(.*?)^```$", page.read_text(), re.M | re.S)
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    }
    Path("manual.json").write_text(json.dumps(manual))
    for part in ("facets", "senses"):
        with tarfile.open(Path(__file__).with_name(f"{name}-{part}.tar.xz"), "w:xz") as archive:
            for path in sorted(Path().iterdir()):
                if path.name.startswith("senses") == (part == "senses"):
                    archive.add(path)


if __name__ == "__main__":
    main(sys.argv[1])
