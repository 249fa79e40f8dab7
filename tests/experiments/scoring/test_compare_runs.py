"""Which runs are one method, and what a table calls it."""

import pytest

from configs.common import loading
from experiments.runs import run_settings
from experiments.scoring.compare_runs import Run, is_stalled, method_names, named_records
from experiments.scoring.records import THIS_MODEL, Record, Score


def record(method, value):
    return Record(method=method, data="", task="t", metric="F1", seed=0, score=Score(value))


def run_of(file, path="", records=(), equations="", fingerprint="abcdefgh", **settings):
    config = loading.load_preset(file)
    config.update_from_flattened_dict({key.replace("__", "."): v for key, v in settings.items()})
    metrics = {
        "data": {"name": "corpus", "fingerprint": fingerprint},
        "inputs": run_settings.equations_input(equations),
    }
    path = path or f"{file}{settings}{equations}{fingerprint}"
    return Run(path, records, run_settings.to_json_types(config.to_dict()), metrics)


def mine(word, context):
    return 0


def test_runs_are_named_by_the_settings_that_differ():
    runs = [run_of("wiki.py", model__experts=k, seed=seed) for k in (2, 8) for seed in (0, 1)]
    assert method_names(runs) == ["model.experts=2"] * 2 + ["model.experts=8"] * 2


def test_an_idea_never_passes_for_the_papers_method():
    paper, idea = run_of("text8_paper.py"), run_of("text8_paper.py", model__energy=mine)
    edited = run_of("text8_paper.py", equations="gaussian_kl (123456)")
    assert method_names([paper, idea]) == ["model.energy=gm_kl", "model.energy=mine"]
    assert method_names([idea]) == ["GM_KL, model.energy=mine"]
    assert method_names([paper, edited, run_of("text8.py"), run_of("text8_w2g.py")]) == [
        "GM_KL",
        "GM_KL, equations=edited gaussian_kl (123456)",
        "Default",
        "w2g",
    ]


def test_other_data_or_a_repeated_seed_is_no_further_sample():
    first, other = run_of("wiki.py"), run_of("wiki.py", seed=1, fingerprint="12345678")
    assert len(set(method_names([first, other]))) == 2
    runs = [
        run_of("wiki.py", path, [record(THIS_MODEL, value)])
        for path, value in [("a", 0.5), ("copy", 0.5), ("b", 0.6)]
    ]
    assert [record.method for record in named_records(runs)] == ["Default", "Default, in b"]


def test_two_functions_of_one_name_are_two_methods():
    runs = [
        run_of("wiki.py", str(seed), seed=seed, train__e_step=function)
        for seed, function in enumerate([lambda e, g: e, lambda e, g: g, lambda e, g: e])
    ]
    runs = [Run(run.path, (), run.config | {"argument": "2"}, run.metrics) for run in runs]
    first, second, third = method_names(runs)
    assert first == third != second and first.startswith("train.e_step=<lambda>(2), train.e_step #")


@pytest.mark.parametrize(
    ("second", "rows"),
    [(0.3, ["LSA"]), (0.4, ["LSA, beside model.total_dim=8", "LSA, beside model.total_dim=16"])],
)
def test_a_baseline_is_one_row_only_if_the_runs_agree_on_it(second, rows):
    runs = [
        run_of(
            "wiki.py", records=[record(THIS_MODEL, 0.5), record("LSA", lsa)], model__total_dim=dim
        )
        for dim, lsa in [(8, 0.3), (16, second)]
    ]
    assert [record.method for record in named_records(runs)][2:] == rows


def test_a_loss_that_hardly_left_its_start():
    def history(*losses):
        return [{"loss": loss} for loss in losses]

    config = {"train": {"epochs": 4}}
    assert is_stalled(history(1.0, 1.0, 0.99, 0.99), config)
    assert not is_stalled(history(1.0, 0.8, 0.7, 0.7), config)
    assert not is_stalled([{"loss": 0.7, "log": {"loss": [1.0, 0.7, 0.6]}}], config)
    assert not is_stalled(history(0.7, 0.7), config | {"start": "runs/earlier"})
