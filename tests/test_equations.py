"""An edit to an equation trains, and a fast form stands in only for the unedited ones."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import facets.digests
import mixtures.digests
from configs.common import facet_settings, loading, sense_settings
from embedcore import fingerprints
from facets import moe_glove
from facets.moe_glove import Gate
from facets.training.paper_loop import why_not_als
from mixtures import gm_kl
from mixtures.training.loss import why_not_the_kernel

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("library", [facets, mixtures], ids=["facets", "mixtures"])
def test_the_digests_are_of_todays_equations(library):
    recorded = json.loads(Path(library.__file__).with_name("digests.json").read_text())
    remedy = "Make the kernel or solver agree with the edit, and then run `make equations`."
    assert fingerprints.digests(library.digests.ALL) == recorded, remedy


def test_each_preset_takes_its_fast_form():
    for file in ["text8.py", "text8_pilot.py", *loading.SENSE_METHODS.values()]:
        assert why_not_the_kernel(sense_settings.options_of(loading.load_preset(file))) == ""
    assert why_not_als(facet_settings.options_of(loading.load_preset("wiki_notebook.py"))) == ""


def test_every_equation_in_the_manual_is_watched():
    page = (ROOT / "docs/extending.md").read_text(encoding="utf-8")
    listed = re.findall(r"`((?:facets|mixtures)/[\w/]+)\.py`: ((?:`\w+`(?:, )?)+)", page)
    names = {
        f"{file.replace('/', '.')}.{name}"
        for file, own in listed
        for name in re.findall(r"\w+", own)
    }
    watched = fingerprints.digests(facets.digests.ALL) | fingerprints.digests(mixtures.digests.ALL)
    assert len(names) > 30 and names <= watched.keys()


def test_a_replaced_function_is_an_edit_until_it_is_put_back(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(gm_kl, "product_term", gm_kl.variational_term)
        assert "kl_bounds" in fingerprints.describe_edits(mixtures.digests.OF_KERNEL)
        patch.setattr(moe_glove, "e_step", lambda errors: errors)
        assert "e_step" in fingerprints.describe_edits(facets.digests.OF_PAPER)
        assert not fingerprints.describe_edits(facets.digests.OF_EXPERTS)  # So ALS still stands in.
    assert not fingerprints.describe_edits(mixtures.digests.ALL) + fingerprints.describe_edits(
        facets.digests.ALL
    )


def test_a_method_that_flax_has_wrapped_is_watched():
    (method,) = fingerprints._functions_in(Gate)
    assert method.__qualname__ == "Gate.__call__"


def test_an_edited_file_trains_is_named_and_is_another_run(tmp_path):
    """The edit is to a dimension beyond the eighth, which a small probe would not see."""
    for package in ("mixtures", "facets", "embedcore", "configs", "experiments"):
        shutil.copytree(ROOT / package, tmp_path / package)
    words = " ".join(f"w{number * number % 23}" for number in range(400))
    (tmp_path / "text.txt").write_text(f"{words}\n" * 5)

    def edit(old, new):
        file = tmp_path / "mixtures/gaussians.py"
        assert old in file.read_text()
        file.write_text(file.read_text().replace(old, new))

    def run(workdir):
        settings = "data.path=text.txt", "evaluate=False", "model.dim=12", "train.window=1"
        flags = [f"--config.{each}" for each in settings]
        command = ["-B", "-m", "experiments.gmkl", "--config=configs/text8_pilot.py", *flags]
        command += ["--sweep=seed=0", f"--workdir={workdir}"]
        ran = subprocess.run(
            [sys.executable, *command], cwd=tmp_path, capture_output=True, text=True
        )
        return ran.stdout + ran.stderr

    edit("The Kullback-Leibler divergence", "Other words for it")
    assert "Training by the kernel." in run("before")
    edit("(a.mean, b.mean, b.log_variance)", "(a.mean[..., :10], b.mean[..., :10], b.log_variance)")
    assert "source was 'unedited' and is now 'edited gaussian_kl" in run("before")
    assert "Training by the plain equations, since you have edited gaussian_kl" in run("after")

    before, after = (
        mixtures.load(tmp_path / name / "seed=0/model.npz") for name in ("before", "after")
    )
    assert abs(before.params.means - after.params.means).max() > 0.01
    assert "gaussian_kl" in after.provenance.edited_equations
    assert "plain" in json.loads((tmp_path / "after/seed=0/metrics.json").read_text())["trained_by"]
