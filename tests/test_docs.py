"""The manual's examples run, as do those of the release's manual, and its links lead somewhere.

A page's `python` blocks and the `python -m experiments...` lines of its `bash` blocks run in
order, in one namespace and one folder. `sh` blocks take too long: only their settings are checked.
"""

import json
import re
import runpy
import shlex
import shutil
import sys
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import configs.text8
import facets
import mixtures
from configs.common.loading import load_preset
from configs.common.tracking import flatten
from experiments.runs import cli, devices

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
RELEASED = {}
for path in sorted(ROOT.glob("tests/release/*.tar.xz")):
    with tarfile.open(path) as release:
        for member in (each for each in release if each.name.endswith("manual.json")):
            RELEASED[path.name[:7]] = json.load(release.extractfile(member))
DEFAULT_CONFIGS = {"experiments.moe": "configs/wiki.py", "experiments.gmkl": "configs/text8.py"}
QUICK_SENSES = ["finish.network_uses=1", "finish.most_uses=50", "train.window=2"]

pytestmark = pytest.mark.filterwarnings("ignore:.*found in sys.modules")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def commands(block):
    """The module and arguments of each of our commands."""
    for line in block.replace("\\\n", " ").splitlines():
        if found := re.search(r"python -m (experiments\..*)", line.split("--command=")[0]):
            yield shlex.split(found[1], comments=True)


def run(module, *arguments):
    """In this process, whose JAX has started and keeps what it has compiled."""
    with (
        mock.patch.object(sys, "argv", [module, *arguments]),
        mock.patch.object(devices, "start_jax"),
    ):
        try:
            runpy.run_module(module, run_name="__main__")
        except SystemExit as stopped:
            assert not stopped.code, f"{module} {shlex.join(arguments)}"


@pytest.fixture(scope="session")
def demo_runs(tmp_path_factory):
    """What `make demo` leaves, but smaller and less trained."""
    folder = tmp_path_factory.mktemp("demo")
    quick = {
        "experiments.moe": ["model.total_dim=16", "train.start_epochs=2", "train.rounds=1"],
        "experiments.gmkl": ["model.dim=8", "train.epochs=1", "evaluate=False", *QUICK_SENSES],
    }
    recipe = (ROOT / "Makefile").read_text().split("\ndemo:")[1].split("\n\n")[0]
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        for module, *arguments in commands(recipe):
            run(module, *arguments, *(f"--config.{setting}" for setting in quick.get(module, ())))
    return folder / "runs"


def examples_by_page():
    """Today's pages, and each page of the release whose examples have changed since."""
    today = {
        page.name: [[kind, block] for kind, block in blocks(page) if kind in ("python", "bash")]
        for page in PAGES
    }
    pages = dict(today)
    for release, manual in RELEASED.items():
        pages |= {
            f"{release} {name}": own for name, own in manual.items() if own not in pages.values()
        }
    return [pytest.param(name, own, id=name) for name, own in pages.items() if own]


@pytest.mark.parametrize(("page", "examples"), examples_by_page())
def test_examples_run(page, examples, tmp_path, monkeypatch, request):
    if any("runs/demo-" in block for _, block in examples):
        shutil.copytree(request.getfixturevalue("demo_runs"), tmp_path / "runs")
    monkeypatch.chdir(tmp_path)
    config = configs.text8.get_config()  # For the page that trains from it, as it is only slower.
    config.model.dim, config.train.window, config.finish.network_uses = 4, 2, 1
    config.finish.min_uses = 500
    monkeypatch.setattr(configs.text8, "get_config", lambda: config)
    namespace = {"__name__": "__main__"}
    for kind, block in examples:
        if kind == "python":
            exec(compile(block, page, "exec"), namespace)
        else:
            for command in commands(block):
                run(*command)


def test_the_worked_example_ends_in_latex_tables_and_curves(tmp_path, monkeypatch, capsys):
    """With two seeds, and small models of small data in place of the named sets."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    texts = [" ".join(f"t{row % 3}w{n}" for n in rng.integers(9, size=30)) for row in range(90)]
    rows = (f"{row},{text},kind{row % 3}" for row, text in enumerate(texts))
    Path("data.csv").write_text("\n".join(["name,text,kind", *rows]))
    pairs = (f"t0w{n},t{topic}w{n + 1},{-topic}" for n in range(8) for topic in (0, 1))
    Path("pairs.csv").write_text("\n".join(pairs))
    small = {
        "experiments.moe": ["data.label_columns=kind", "model.total_dim=8", "train.rounds=1"],
        "experiments.gmkl": ["evaluation.files=pairs.csv", "model.dim=4", "train.window=2"],
    }
    for kind, block in blocks(ROOT / "docs/extending.md")[:3]:
        if kind == "python":
            Path(block.split()[1]).write_text(block)
        for module, *arguments in commands(block):
            if module in small:
                arguments += [f"--config.{each}" for each in [*small[module], "data.path=data.csv"]]
            run(module, *(each.replace("0,1,2", "0,1") for each in arguments))
    printed = capsys.readouterr().out
    for idea in (r"train.e\\_step=tempered\(10\)", r"model.energy=minus\\_variational"):
        assert re.search(
            rf"^{idea} & .* \$\\pm\$ .*\$\\(approx|uparrow|downarrow)\$", printed, re.M
        )
    assert sorted(path.name for path in Path().glob("*.png")) == ["e_step.png", "energy.png"]


@each_page
def test_long_commands_have_real_settings(page):
    for kind, block in blocks(page):
        assert kind in ("python", "bash", "sh", "text", "json"), "the block would go unchecked"
        for command in commands(block) if kind == "sh" else ():
            if default := DEFAULT_CONFIGS.get(command[0]):
                cli.parse(command, default)


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), f"{page.name} links to {file}"
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("options", [facets.Options(), facets.Options.paper(), mixtures.Options()])
def test_the_manual_names_every_option(options):
    page = (ROOT / "docs/options.md").read_text(encoding="utf-8")
    named = re.findall(r"`(?:(?:model|train|finish)\.)?([\w.]+)`", page)
    assert vars(options).keys() <= {name.replace("gate.", "gate_") for name in named}


@pytest.mark.parametrize(("heading", "config"), [("Facets", "wiki.py"), ("Senses", "text8.py")])
def test_the_manual_gives_the_real_defaults(heading, config):
    page = (ROOT / "docs/options.md").read_text(encoding="utf-8")
    section = page.split(f"## {heading}")[1].split("\nOf the options above")[0]
    defaults = flatten(load_preset(config).to_dict())
    rows = re.findall(r"^\| (`.*?`) \| (.*?) \|", section, re.M)
    assert len(rows) > 20
    for keys, values in rows:
        if values not in ("None", "GloVe"):
            assert ", ".join(str(defaults[key]) for key in re.findall("`(.*?)`", keys)) == values
