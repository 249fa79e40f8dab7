"""What the benchmark counts and how it reports. No test judges a time."""

import itertools
import json
import os
import time
import types
from pathlib import Path

import numpy as np
import pytest

import facets
import mixtures
from embedcore.progress import Progress
from experiments import benchmark


@pytest.fixture
def run_benchmark(monkeypatch, tmp_path):
    """Runs the command with a stand-in for every measurement, and returns its tables."""

    def run(*arguments, row_of):
        monkeypatch.setattr(benchmark, "in_new_process", lambda *_: "a mock machine")
        monkeypatch.setattr(benchmark, "_measure", lambda measurement, *_: row_of(measurement))
        output = tmp_path / "out.json"
        benchmark.main([*arguments, "--corpus=sample", "--entities=sample", f"--json={output}"])
        return json.loads(output.read_text())["tables"]

    return run


def test_generated_counts_have_the_size_asked_for():
    counts = benchmark.generated_counts(500, 2000, 20_000)
    assert counts.shape == (500, 2000)
    assert 20_000 <= np.count_nonzero(counts.toarray()) == counts.nnz < 20_100


def test_a_generated_corpus_follows_zipf_s_law(tmp_path):
    corpus = benchmark.generated_corpus(200_000, 1000, tmp_path)
    assert corpus.counts.tolist() == np.maximum(1, np.bincount(corpus.tokens)).tolist()
    slope = np.polyfit(np.log(np.arange(100) + 1.5), np.log(corpus.counts[:100]), 1)[0]
    assert slope == pytest.approx(-1, abs=0.03)


def test_a_training_rate_leaves_out_the_chunk_that_compiles(monkeypatch):
    corpus = mixtures.Corpus.from_texts(["red wine and blue cheese"] * 9)
    chunks = [(None, Progress(done, total=6, loss=1.0, work=100 * done)) for done in range(1, 7)]
    monkeypatch.setattr(mixtures, "init", lambda *_: None)
    monkeypatch.setattr(mixtures, "train", lambda *_: iter(chunks))
    clock = types.SimpleNamespace(perf_counter=itertools.count().__next__)  # A second a chunk.
    monkeypatch.setattr(benchmark, "time", clock)
    rate = benchmark.training_rate(corpus, mixtures.Options(epochs=3, subsample=0.0), seconds=2.5)
    assert rate == {"pairs/s": (200 + 300 + 400) / 3, "words/s": 1.5 * 45 / 3}


@pytest.mark.filterwarnings("ignore:This departs from the paper")
def test_the_papers_fit_is_projected_from_epochs_that_do_not_compile(monkeypatch):
    seconds = iter([100, 2, 100, 100, 3])
    monkeypatch.setattr(benchmark, "_timed", lambda action: (next(seconds), action()))
    data = facets.Data.from_counts(benchmark.generated_counts(20, 30, 200))
    row = benchmark.projected_fit(data, facets.Options.paper(total_dim=4, gate_hidden=2))
    assert row["s"] == 20 * 2 + 5 * 10 * 3


def test_each_rate_stands_beside_skip_gram_s(run_benchmark):
    def row_of(measurement):
        if measurement is benchmark._skip_gram_rate:
            return {"pairs/s": 4.0}
        return {"pairs/s": 6.0, "device GB": 2.0}

    (table,) = run_benchmark("words", row_of=row_of)
    assert table["columns"] == ["", "pairs/s", "device GB", "× skip-gram"]
    assert table["rows"][0] == ["GM_KL, spherical", 6, 2, 1.5]
    assert table["rows"][-1] == ["skip-gram", 4, None, 1]


def test_each_wait_stands_beside_its_peer_and_follows_a_run_on_other_data(
    run_benchmark, monkeypatch, tmp_path
):
    table = tmp_path / "table.jsonl"
    table.write_text('{"name": "a", "text": "red wine", "kind": "x"}\n' * 6)
    our_commands = []
    environments = []

    def time_python(arguments, **environment):
        """LSA takes 2 s. Our command saves its model after 300 s, and ends after 500."""
        if "lsa_script" in arguments[0]:
            return 2.0
        our_commands.append(" ".join(arguments))
        environments.append(environment)
        saved_after = {"": 300}
        if "--sweep=seed=0,1,2,3" in arguments:
            saved_after = {f"seed={seed}": 300 + 40 * seed for seed in range(4)}
        for run, seconds in saved_after.items():
            model = Path(arguments[2].removeprefix("--workdir="), run, "model.npz")
            model.parent.mkdir(parents=True)
            model.touch()
            os.utime(model, (0, time.time() + seconds))
        return 700.0 if "label_columns=kind" in arguments[-1] else 500.0

    monkeypatch.setattr(benchmark, "_time_python", time_python)
    flags = ["waits", f"--table={table}", "--label_columns=kind"]
    commands, calls = run_benchmark(*flags, row_of=lambda _: {"facets s": 6.0, "LSA s": 4.0})
    figures = [row[1:] for row in commands["rows"]]
    expected = [[2, 1], [300, 150], [500, 250], [700, 350], [500, 250], [40, 20]]
    np.testing.assert_allclose(figures, expected, rtol=0.05)
    assert [row[2] for row in calls["rows"]] == [1, 1.5]
    assert len({environment["FACETMIX_CACHE"] for environment in environments}) == len(environments)
    assert len({environment["JAX_COMPILATION_CACHE_DIR"] for environment in environments}) == 1
    assert "third.jsonl" in our_commands[0]


def test_a_command_that_fails_is_not_timed():
    assert benchmark._time_python(["-c", "import os; os.environ['COLOUR']"], COLOUR="red") > 0
    with pytest.raises(ValueError, match="failed: broken"):
        benchmark._time_python(["-c", "raise SystemExit('broken')"])


def test_an_error_in_a_measuring_process_reaches_the_user():
    with pytest.raises(ValueError, match=r"data\.name must be one of"):
        benchmark._measure(benchmark._skip_gram_rate, "no such set")
