"""A removed option is refused. tests/release has the tests on what earlier releases stored."""

import pytest

from embedcore.errors import InputError
from experiments import gmkl, moe
from experiments.runs import cli

each_option = pytest.mark.parametrize(
    ("command", "preset", "key"),
    [
        (moe, "wiki", "train.reach"),
        (moe, "wiki", "train.complete"),
        (moe, "wiki_paper", "train.evening"),
        (gmkl, "text8", "finish.related"),
        (gmkl, "text8_paper", "finish.context_share"),
    ],
)


def message_for(key):
    return f"{key} was removed.* see CHANGELOG.md"


def write_config(path, preset, key):
    path.write_text(
        f"from configs import {preset}\n"
        "def get_config():\n"
        f"    config = {preset}.get_config()\n"
        f"    config.{key} = 1\n"
        "    return config\n"
    )
    return str(path)


@each_option
def test_a_flag_for_a_removed_option_is_refused(command, preset, key):
    for arguments in ([f"--config.{key}=1"], [f"--config.{key}", "1"]):
        with pytest.raises(InputError, match=message_for(key)):
            cli.parse(["command", *arguments], preset)


@each_option
def test_a_config_that_sets_a_removed_option_is_refused(command, preset, key, tmp_path):
    file = write_config(tmp_path / "mine.py", preset, key)
    with pytest.raises(InputError, match=message_for(key)):
        cli.parse(["command", f"--config={file}"], preset)
    with pytest.raises(InputError, match=message_for(key)):
        command.run(cli.load_config(file), tmp_path / "run")  # As in a notebook.
    assert not (tmp_path / "run").exists()


def test_a_sweep_or_a_baseline_with_a_removed_option_is_refused(shop_job, tmp_path):
    file = write_config(tmp_path / "mine.py", "wiki", "train.reach")
    for flag in ("--sweep=train.reach=1,2", f"--config.evaluation.baselines={file}"):
        assert "train.reach was removed" in shop_job.refusal(tmp_path / "run", flag)
