import subprocess
import sys
from pathlib import Path

import pytest

from experiments.runs import cli, devices

TOY = str(Path(__file__).with_name("toy_trainer.py"))


@pytest.fixture
def command(monkeypatch):
    """Runs the command line, and returns the config and workdir that it arrived at."""
    monkeypatch.setattr(devices, "start_jax", lambda *_, **__: None)

    def run_command(*arguments):
        calls = []
        monkeypatch.setattr(sys, "argv", ["toy", *arguments])
        cli.main(lambda *both: calls.append(both), TOY, {"train.epochs": "Passes over the data"})
        return calls[0] if calls else None

    return run_command


def test_overrides_may_come_before_the_config(command):
    config, workdir = command(
        *["--config.train.rate=1", "--config.seed", "3", "--config", TOY],
        *["--config.overwrite", "--config.evaluate=False", "--workdir=there"],
    )
    assert (config.train.rate, config.seed) == (1, 3)
    assert config.overwrite is True and config.evaluate is False
    assert workdir == "there"


@pytest.mark.parametrize(
    ("value", "columns"),
    [
        ("body", ("body",)),
        ("2020", ("2020",)),
        ("title,long text", ("title", "long text")),
        ("('title', 'a,b')", ("title", "a,b")),
        ("(title,body)", ("title", "body")),
        ("", ()),
    ],
)
def test_columns_as_people_type_them(value, columns, command):
    assert command(f"--config.data.text_columns={value}")[0].data.text_columns == columns


def test_tuples_of_numbers(command):
    assert command("--config.train.sizes", "4,10")[0].train.sizes == (4, 10)
    assert command("--config.train.sizes=4")[0].train.sizes == (4,)


def test_the_default_workdir_is_named_for_the_config_and_the_data(command, tmp_path):
    assert command()[1] == Path("runs/toy_trainer")
    assert command("--config.data.name=sample")[1] == Path("runs/toy_trainer-sample")
    (path := tmp_path / "shop.csv.gz").touch()
    assert command(f"--config.data.path={path}")[1] == Path("runs/toy_trainer-shop")


def test_help(command, capsys):
    assert command("--help") is None
    short = capsys.readouterr().out
    assert "--config.train.epochs=2" in short and "Passes over the data" in short
    assert "--config.data.path" in short and "train.rate" not in short
    command("--helpfull")
    assert "--config.train.rate=0.5" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--config.train.epohcs=3", "Did you mean --config.train.epochs?"),
        ("--config.model.epochs=3", "Did you mean --config.train.epochs?"),
        ("--epochs=3", "Did you mean --config.train.epochs?"),
        ("--work_dir=a", "Did you mean --workdir?"),
        ("--zzz", "Unknown flag --zzz. --helpfull"),
        ("--config.train.epochs=many", "train.epochs=many"),
        ("--config.train.epochs", "train.epochs"),
        ("--config.train.sizes=a,b", "train.sizes takes numbers"),
        ("corpus.txt", "--config.data.path=PATH"),
        ("--config=configs/absent.py", "There is no config configs/absent.py"),
        (f"--config={__file__}", "get_config"),
    ],
)
def test_a_mistake_is_one_line(argument, message, command):
    with pytest.raises(SystemExit) as caught:
        command(argument)
    assert message in caught.value.code
    assert "\n" not in caught.value.code


def test_a_config_for_another_command_is_refused(command, tmp_path):
    path = tmp_path / "other.py"
    path.write_text("import configs.common\nget_config = lambda: configs.common.entity_config('')")
    with pytest.raises(SystemExit, match="Is it for another command"):
        command(f"--config={path}")


# The real commands


def test_help_lists_the_settings_that_matter(shop_job, prose_job, tmp_path, capsys):
    for job, keys in [
        (shop_job, "data.name_column data.text_columns model.experts model.total_dim gate.vectors"),
        (prose_job, "model.components model.dim model.covariance train.epochs"),
    ]:
        job.run(tmp_path, "--help")
        printed = capsys.readouterr().out
        for key in [*keys.split(), "data.path", "data.min_count", "data.encoding", "seed"]:
            assert f"--config.{key}=" in printed


def test_help_and_refusals_import_nothing_slow():
    program = """if True:
        import contextlib, sys
        from experiments import gmkl, moe
        for command in (moe, gmkl):
            for sys.argv[1:] in [["--help"], ["--confg.seed=1"], ["--config.data.path=absent"]]:
                with contextlib.suppress(SystemExit):
                    command.main()
        slow = {"jax", "flax", "sklearn", "pandas", "gensim", "matplotlib"}
        print(slow & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("set()\n")


def test_a_list_flag_with_no_value_does_not_swallow_the_next_flag(prose_job, tmp_path):
    for following in (["--dry_run"], []):
        with pytest.raises(SystemExit, match="--config.evaluation.words needs a value"):
            prose_job.run(tmp_path / "run", "--config.evaluation.words", *following)
    assert not (tmp_path / "run").exists()


def test_a_dry_run_refuses_a_start_that_has_no_model(shop_job, prose_job, tmp_path):
    for job in (shop_job, prose_job):
        with pytest.raises(SystemExit, match="no model"):
            job.run(tmp_path / "run", "--dry_run", f"--config.start={tmp_path}")


def test_a_dry_run_shows_what_was_read_and_writes_nothing(shop_job, tmp_path, capsys):
    shop_job.run(tmp_path / "run", "--dry_run", "--config.model.given=kind")
    printed = capsys.readouterr().out
    for part in ["shop.csv", "Columns: name, text, kind, x, y", "First text: kind0w", "=toy 24"]:
        assert part in printed
    assert "Given: kind, as 3 classes." in printed
    assert not any(tmp_path.iterdir())


def test_text_that_needs_segmenting_gets_a_warning(prose_job, tmp_path, capsys):
    path = tmp_path / "zh.txt"
    for text, is_unspaced in [
        ("他每天早上在河边跑步。", True),
        ("他 每天 早上 在 河边 跑步", False),
    ]:
        path.write_text(f"{text}\n" * 5, encoding="utf-8")
        prose_job.run(tmp_path, "--dry_run", f"--config.data.path={path}")
        assert ("needs segmenting" in capsys.readouterr().err) == is_unspaced
