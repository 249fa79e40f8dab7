"""What the release stored opens whole, whatever today's defaults are."""

import dataclasses
import json
from pathlib import Path

import pytest

import mixtures
from configs.common import sense_settings
from embedcore import legacy
from experiments import gmkl
from experiments.explore import load_model
from experiments.runs import cli
from tests.release import survey

each_run = pytest.mark.parametrize("run", survey.RUNS)

NOTE = "That run had {0}={1}, which is no longer an option. It continues with {0}={2}."
CONTEXT_SHARE = NOTE.format("finish.context_share", 0.25, 0.0)
NEARNESS_POWER = NOTE.format("finish.nearness_power", 0.5, 0.0)
# By release: what its default run of senses prints as it continues.
REMOVED_STEPS = {
    "932394f": [],
    "b75ce8b": [CONTEXT_SHARE],
    "adbc681": [CONTEXT_SHARE, NEARNESS_POWER],
}


@pytest.fixture(autouse=True)
def only_recorded_runs(request, release):
    if not (release / request.node.callspec.params.get("run", "")).exists():
        pytest.skip("This release has no such run.")


def released_answers(run, tolerance):
    answers = json.loads(Path(f"{run}.answers.json").read_text())
    return [
        answer if isinstance(answer, str) else pytest.approx(answer, rel=tolerance, abs=tolerance)
        for answer in answers
    ]


def losses(workdir):
    return [
        step["loss"] for step in json.loads(Path(workdir, "metrics.json").read_text())["history"]
    ]


def removed_option_lines(printed):
    return [line for line in printed.splitlines() if "no longer an option" in line]


def files_in(workdir):
    return {path: path.read_bytes() for path in Path(workdir).rglob("*") if path.is_file()}


@each_run
def test_a_model_answers_as_it_did_and_again_after_saving(run, release):
    path = release / run / "model.npz"
    assert survey.answers(path) == released_answers(run, 1e-4)
    load_model(path).save(path)
    assert survey.answers(path) == released_answers(run, 1e-4)


@each_run
def test_a_finished_run_is_left_alone(run, release, capsys):
    before = files_in(run)
    survey.run(survey.RUNS[run][0], run)
    printed = capsys.readouterr().out
    assert "already holds this run" in printed and not removed_option_lines(printed)
    assert files_in(run) == before


@each_run
def test_a_stopped_run_keeps_its_training_and_ends_under_todays_algorithm(run, release, capsys):
    command, step = survey.RUNS[run]
    survey.run(command, f"{run}-stopped")
    printed = capsys.readouterr().out
    assert f"after step {step}." in printed
    # The other runs of senses recorded these steps too, but did not split, so never took them.
    removed_steps = REMOVED_STEPS[release.name] if run == "senses" else []
    assert removed_option_lines(printed) == removed_steps
    resumed = losses(f"{run}-stopped")
    released = losses(run)
    kept = min(step, 6) if run == "facets" else step  # The default facets take their rounds again.
    is_default_facets = run.startswith("facets") and run != "facets-paper"
    if release.name == "adbc681" and not is_default_facets:  # These algorithms are still today's.
        assert resumed == pytest.approx(released, rel=1e-2)
    assert len(resumed) == len(released)
    assert resumed[:kept] == pytest.approx(released[:kept], rel=1e-3)
    # From random parameters, the next step's loss would be as high as the first's.
    assert abs(resumed[kept] - released[kept]) < abs(resumed[kept] - released[0])

    ours, theirs = load_model(f"{run}-stopped"), load_model(run)
    assert ours.words == theirs.words
    if run == "facets":
        assert all(int(name[5:]) % 4 == 2 for name, _ in ours.most_similar("item 2", "town", 5))
    if run == "facets-taught":
        assert all(int(name[5:]) % 3 == 0 for name, _ in ours.most_similar("item 3", "kind", 5))
    if run == "senses":
        assert ours.similarity("music1", "music2") > ours.similarity("music1", "stone2")


@pytest.mark.parametrize(
    ("run", "more"),
    [("facets", "rounds=7"), ("facets-spanish", "rounds=7"), ("senses", "epochs=11")],
)
def test_a_finished_run_can_be_continued(run, more, release):
    before = losses(run)
    survey.run([*survey.RUNS[run][0], f"--config.train.{more}"], run)
    kept = 6 if run == "facets" else len(before)
    assert losses(run)[:kept] == before[:kept] and len(losses(run)) > len(before)


@pytest.mark.parametrize("release", ["adbc681"], indirect=True)
def test_a_removed_option_is_named_only_once_the_run_trains_again(release, capsys):
    def run(*flags):
        survey.run([*survey.RUNS["facets"][0], *flags], "facets")
        return capsys.readouterr().out

    for file in [Path("facets/config.json"), *Path("facets").glob("checkpoints/*/run.json")]:
        # Without `start`, inertia had no effect.
        text = file.read_text().replace('"inertia": 0.9', '"inertia": 0.5')
        file.write_text(text.replace('"reach": 400', '"reach": 300'))
    before = files_in("facets")
    printed = run()
    assert "already holds this run" in printed and files_in("facets") == before

    printed += run("--config.report_text=False")  # This writes config.json in today's terms.
    assert Path("facets/model.npz").read_bytes() == before[Path("facets/model.npz")]
    assert not removed_option_lines(printed)

    printed = run("--config.train.rounds=5")
    assert "after step 11." in printed
    assert removed_option_lines(printed) == [NOTE.format("train.reach", 300, 400)]


@pytest.mark.parametrize("release", ["adbc681"], indirect=True)
def test_finishing_again_names_the_removed_steps(release, capsys):
    survey.run([*survey.RUNS["senses"][0], "--config.finish.sense_likeness=0.6"], "senses")
    printed, bars = capsys.readouterr()
    assert removed_option_lines(printed) == REMOVED_STEPS["adbc681"] and "Training" not in bars


def test_only_a_setting_that_the_user_gave_can_differ_from_the_runs(release, monkeypatch):
    later = dataclasses.replace(mixtures.Options(), window=3, learning_rate=0.3)
    build = sense_settings._sections
    monkeypatch.setattr(sense_settings, "_sections", lambda _: build(later))
    command = survey.RUNS["senses"][0]
    with pytest.raises(SystemExit, match=r"another run: train.window was 10 and is now 3\.\n"):
        survey.run([*command, "--config.train.window=3"], "senses-stopped")
    survey.run(command, "senses-stopped")
    train = json.loads(Path("senses-stopped/config.json").read_text())["train"]
    assert train["window"] == 10 and train["learning_rate"] != later.learning_rate


@pytest.mark.parametrize("run", ["facets-edited"])
def test_a_model_that_was_edited_in_the_release_keeps_its_edits(run, release):
    command = survey.RUNS["facets"][0]
    survey.run([*command, "--config.report_text=False"], run)
    with pytest.raises(SystemExit, match="'added'.*renamed 'kind'"):
        survey.run([*command, "--config.train.rounds=9"], run)
    model = load_model(run)
    assert model.entities[-1] == "added" and model.facet_names == ("town", "kind")


@pytest.mark.parametrize("run", ["senses-phrases"])
def test_a_stored_model_keeps_its_examples(run, release):
    model = load_model("senses")
    assert all(model.examples("rock").values())
    model.save("again.npz")
    assert load_model("again.npz").examples("rock") == model.examples("rock")


@pytest.mark.parametrize("run", ["facets-spanish-edited"])
def test_a_report_that_the_release_left_stale_is_written_again(run, release):
    survey.run(survey.RUNS["facets-spanish"][0], run)
    page = Path(run, "report.html").read_text()
    assert '"item 8"' in page and '"item 7"' not in page and "cost" in page


@pytest.mark.parametrize("run", ["facets-spanish-edited"])
def test_start_takes_what_a_released_model_knew(run, release):
    survey.run(["moe", "--config.data.path=tienda.csv", f"--config.start={run}"], "later")
    start, later = load_model(run), load_model("later")
    assert (later.facet_names, later.words) == (start.facet_names, start.words)
    assert "tienda" in later.words and "largo" not in later.words
    assert later.gate[0, later.words.index("town2w1")] == 0


@pytest.mark.parametrize("run", ["facets-taught"])
def test_any_entity_of_a_released_model_may_have_taught_it(run, release, capsys):
    survey.run(["moe", "--config.data.path=shop.csv", f"--config.start={run}"], "later")
    assert "48 rows taught the start model" in capsys.readouterr().out


@pytest.mark.parametrize("release", ["adbc681"], indirect=True)
def test_a_function_is_compared_as_the_release_recorded_it(release, capsys):
    """The record is edited here, because a hash of code depends on the version of Python."""

    def hinge(true, false):
        return false.max() - true

    def run(loss):
        config = cli.parse(["gmkl", *survey.PROSE, "--config.evaluate=False"], "text8.py")[0]
        config.train.loss = loss
        gmkl.run(config, "senses")

    config = json.loads(Path("senses/config.json").read_text())
    config["train"]["loss"] = legacy.describe(hinge)
    Path("senses/config.json").write_text(json.dumps(config, indent=1))
    run(hinge)
    assert "already holds this run" in capsys.readouterr().out
    with pytest.raises(mixtures.InputError, match="train.loss was '<function hinge"):
        run(max)
