"""What the benchmark counts and how it reports. No test judges a time."""

import json

import numpy as np
import pytest

from experiments.benchmark import command, generated, main


def test_generated_counts_have_the_size_asked_for():
    counts = generated.counts(500, 2000, 20_000)
    assert counts.shape == (500, 2000)
    assert 20_000 <= np.count_nonzero(counts.toarray()) == counts.nnz < 20_100


def test_a_generated_corpus_follows_zipf_s_law(tmp_path):
    corpus = generated.corpus(200_000, 1000, tmp_path)
    assert corpus.counts.tolist() == np.maximum(1, np.bincount(corpus.tokens)).tolist()
    slope = np.polyfit(np.log(np.arange(100) + 1.5), np.log(corpus.counts[:100]), 1)[0]
    assert slope == pytest.approx(-1, abs=0.03)


def test_ratios_and_shares_of_the_ceiling(monkeypatch, tmp_path):
    figures = {
        "ceilings": {"hardware": "a mock", "flops": 100.0, "bytes": 10.0},
        "gm_kl_rate": {"pairs/s": 6.0, "flops": 25.0, "device GB": None},
        "skip_gram_rate": {"pairs/s": 4.0},
    }
    monkeypatch.setattr(command, "measure", lambda probe, *_: dict(figures[probe.__name__]))
    main(["words", "--corpus=sample", "--entities=sample", f"--json={tmp_path / 'out.json'}"])
    (table,) = json.loads((tmp_path / "out.json").read_text())["tables"]
    assert table["columns"] == ["", "pairs/s", "× skip-gram", "% of arithmetic"]
    assert table["rows"][1:] == [["GM_KL, diagonal", 6, 1.5, 25], ["skip-gram", 4, 1, None]]


def test_an_error_in_a_measuring_process_reaches_the_user():
    with pytest.raises(ValueError, match=r"data\.name must be one of"):
        command.measure(command.words.skip_gram_rate, "no such set")
