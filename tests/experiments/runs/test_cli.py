import errno
import os
import subprocess
import sys
from pathlib import Path

import jax
import pytest

from embedcore.errors import InputError
from experiments.runs import cli, devices
from experiments.runs.console import Table
from experiments.runs.training import Interrupted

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
    assert (config.train.rate, config.seed, config.overwrite, config.evaluate) == (
        1,
        3,
        True,
        False,
    )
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


@pytest.mark.parametrize(
    ("error", "code"),
    [
        (InputError("Mend it."), "Error: Mend it."),
        (OSError(errno.ENOSPC, "No space left", "a.npz"), "Error: a.npz: No space left."),
        (MemoryError(), "Error: out of memory"),
        (jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: 9 TB"), "Error: out of memory"),
        (KeyboardInterrupt(), "130"),
        (Interrupted("Saved.", 15), "143"),
    ],
)
def test_failures_become_a_message_and_a_status(error, code):
    with pytest.raises(SystemExit) as caught, cli.short_errors():
        raise error
    assert str(caught.value.code).startswith(code)


def test_a_job_too_large_is_refused_with_an_estimate():
    devices.require_memory(1e6, "")
    with pytest.raises(InputError, match="about 1,000,000.0 GB on each CPU device.* Use less."):
        devices.require_memory(1e15, "Use less.")


@pytest.mark.parametrize(
    ("variable", "value", "is_cluster"),
    [
        ("SLURM_STEP_NUM_TASKS", "4", True),
        ("SLURM_STEP_NUM_TASKS", "1", False),
        ("SLURM_NTASKS", "4", False),
        ("OMPI_COMM_WORLD_SIZE", "2", True),
        ("TPU_WORKER_HOSTNAMES", "a,b", True),
        ("TPU_WORKER_HOSTNAMES", "localhost", False),
    ],
)
def test_jax_joins_a_cluster_only_when_launched_on_one(variable, value, is_cluster, monkeypatch):
    joined, settings = [], {}
    monkeypatch.setattr(jax.distributed, "initialize", lambda: joined.append(True))
    monkeypatch.setattr(jax.config, "update", settings.__setitem__)
    monkeypatch.setenv(variable, value)
    devices.start_jax()
    assert bool(joined) == is_cluster
    assert "jax_num_cpu_devices" not in settings, "the tests set a count of their own"
    with pytest.raises(InputError, match="Give all of"):
        devices.start_jax("127.0.0.1:9", processes=2, process_id=2)


def test_a_table_lines_up():
    rows = [["MEN", 58.04, 3000], ["YP-130", 7.0, None], ["RW", float("nan"), 12]]
    assert str(Table("Scores", ["set", "score", "pairs"], rows, "One seed.")).split("\n") == [
        "Scores",
        "set     score  pairs",
        "------  -----  -----",
        "MEN      58.0  3,000",
        "YP-130    7.0      -",
        "RW          -     12",
        "One seed.",
    ]


def test_under_open_mpi_the_coordinators_address_is_enough(monkeypatch):
    for name, value in {"SIZE": "4", "RANK": "3", "LOCAL_RANK": "1"}.items():
        monkeypatch.setenv(f"OMPI_COMM_WORLD_{name}", value)
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", "")
    joined = {}
    monkeypatch.setattr(devices, "_join_cluster", joined.update)
    devices.start_jax("127.0.0.1:9")
    assert (joined["num_processes"], joined["process_id"], joined["local_device_ids"]) == (
        4,
        3,
        [1],
    )


def test_output_to_a_closed_pipe_is_quiet():
    reading, writing = os.pipe()
    os.close(reading)
    command = [sys.executable, "-m", "experiments.explore", "--help"]
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert done.stderr == b""
