"""Records a release with its own code, as NAME.tar.xz beside this file.

From an empty folder: PYTHONPATH=CHECKOUT_OF_THE_RELEASE python PATH/TO/record.py NAME
"""

import importlib
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import survey

import configs
from experiments.runs.cli import load_config
from experiments.runs.workdir import flatten

ROOT = Path(configs.__file__).parent.parent


def write_data():
    random = np.random.default_rng(0)
    rows = ["name,text"]
    for row in range(48):
        groups = [f"kind{row % 3}", f"town{row % 4}"]
        words = (f"{group}w{word}" for group in groups for word in random.integers(6, size=8))
        rows.append(f"item {row},{' '.join(words)}")
    Path("shop.csv").write_text("\n".join(rows))
    topics = [["rock", *(f"{topic}{n}" for n in range(8))] for topic in ("music", "stone")]
    lines = (" ".join(random.choice(topics[line % 2], 40)) for line in range(200))
    Path("prose.txt").write_text("\n".join(lines))


def surface():
    files = (path for path in sorted(ROOT.glob("*/**/*.py")) if "tests" not in path.parts)
    public = (path for path in files if re.search(r"^__all__", path.read_text(), re.M))
    names = (".".join(path.relative_to(ROOT).with_suffix("").parts) for path in public)
    modules = [importlib.import_module(name.removesuffix(".__init__")) for name in names]
    config_files = (
        path for path in ROOT.glob("configs/*.py") if "def get_config" in path.read_text()
    )
    return {
        "names": {
            module.__name__: {
                name: survey.describe(getattr(module, name)) for name in module.__all__
            }
            for module in modules
        },
        "flags": {
            name: survey.flags(f"experiments.{name}") for name in ("explore", "score", "benchmark")
        },
        "configs": {path.name: flatten(load_config(str(path)).to_dict()) for path in config_files},
    }


def main(name):
    write_data()
    for run, (command, step) in survey.RUNS.items():
        survey.run(command, run)
        survey.run(command, f"{run}-stopped", stop_after=step)
        answers = survey.answers(Path(run, "model.npz"))
        Path(f"{run}.answers.json").write_text(json.dumps(answers))
    Path("surface.json").write_text(json.dumps(surface()))
    manual = {
        page.name: re.findall(r"^```(python|bash)\n(.*?)^```$", page.read_text(), re.M | re.S)
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    }
    Path("manual.json").write_text(json.dumps(manual))
    shutil.make_archive(str(Path(__file__).with_name(name)), "xztar")


if __name__ == "__main__":
    main(sys.argv[1])
