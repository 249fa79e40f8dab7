"""What the benchmark counts and how it reports. No test judges a time."""

import functools
import json

import numpy as np
import pytest

import mixtures
from experiments import benchmark, check_device
from experiments.benchmark import main


def test_generated_counts_have_the_size_asked_for():
    counts = benchmark.generated_counts(500, 2000, 20_000)
    assert counts.shape == (500, 2000)
    assert 20_000 <= np.count_nonzero(counts.toarray()) == counts.nnz < 20_100


def test_a_generated_corpus_follows_zipf_s_law(tmp_path):
    corpus = benchmark.generated_corpus(200_000, 1000, tmp_path)
    assert corpus.counts.tolist() == np.maximum(1, np.bincount(corpus.tokens)).tolist()
    slope = np.polyfit(np.log(np.arange(100) + 1.5), np.log(corpus.counts[:100]), 1)[0]
    assert slope == pytest.approx(-1, abs=0.03)


def test_ratios_and_shares_of_the_ceiling(monkeypatch, tmp_path):
    figures = {
        "ceilings": {"hardware": "a mock", "flops": 100.0, "bytes": 10.0},
        "gm_kl_rate": {"pairs/s": 6.0, "flops": 25.0, "device GB": None},
        "skip_gram_rate": {"pairs/s": 4.0},
    }
    monkeypatch.setattr(benchmark, "measure", lambda probe, *_: dict(figures[probe.__name__]))
    main(["words", "--corpus=sample", "--entities=sample", f"--json={tmp_path / 'out.json'}"])
    (table,) = json.loads((tmp_path / "out.json").read_text())["tables"]
    assert table["columns"] == ["", "pairs/s", "× skip-gram", "% of arithmetic"]
    assert table["rows"][0] == ["GM_KL, spherical", 6, 1.5, 25]
    assert table["rows"][-1] == ["skip-gram", 4, 1, None]


def test_each_wait_stands_beside_its_peer_and_follows_a_run_on_other_data(monkeypatch, tmp_path):
    table, launched = tmp_path / "table.jsonl", []
    table.write_text('{"name": "a", "text": "red wine", "kind": "x"}\n' * 6)

    def launch(mark, arguments, **environment):
        launched.append((arguments, environment))
        return 2.0 if "lsa_script" in arguments[0] else 3.0 if mark else 5.0

    figures = {"hardware": "", "flops": 1, "bytes": 1, "first": 9.0, "ours": 6.0, "peer": 4.0}
    monkeypatch.setattr(benchmark, "seconds_until", launch)
    monkeypatch.setattr(benchmark, "measure", lambda *_: figures)
    flags = ["--corpus=sample", "--entities=sample", f"--json={tmp_path / 'out.json'}"]
    main(["waits", f"--table={table}", "--label_columns=kind", *flags])
    commands, calls = json.loads((tmp_path / "out.json").read_text())["tables"]
    assert [row[1:] for row in commands["rows"][:3]] == [[2, 1], [3, 1.5], [5, 2.5]]
    assert [row[2] for row in calls["rows"]] == [1, 1.5, 2.25]
    ours = [environment for _, environment in launched if environment]
    assert len({each["FACETMIX_CACHE"] for each in ours}) == len(ours)
    assert len({each["JAX_COMPILATION_CACHE_DIR"] for each in ours}) == 1
    assert "other.jsonl" in " ".join(launched[0][0])


def test_a_command_that_fails_or_never_prints_its_mark_is_not_timed():
    assert benchmark.seconds_until("ready", ["-uc", "import time; print('ready'); time.sleep(600)"])
    with pytest.raises(ValueError, match="failed: broken"):
        benchmark.seconds_until("", ["-c", "raise SystemExit('broken')"])
    with pytest.raises(ValueError, match="failed: done"):
        benchmark.seconds_until("ready", ["-c", "print('done')"])


def test_the_sampler_s_rate_counts_real_pairs(monkeypatch):
    monkeypatch.setattr(benchmark, "timed", lambda action: (benchmark._FED_CHUNKS, action()))
    monkeypatch.setattr(mixtures, "Options", functools.partial(mixtures.Options, subsample=0.0))
    corpus = mixtures.Corpus.from_texts(["red wine and blue cheese"] * 9)
    assert benchmark.feeding_rate(corpus) == 9 * 5 * 4


def test_the_device_check_passes_on_four_devices_and_fails_on_a_wrong_model(monkeypatch, capsys):
    compared, compare = [], check_device.compare
    monkeypatch.setattr(
        check_device, "compare", lambda *fits: compared.extend(fits) or compare(*fits)
    )
    monkeypatch.setattr(check_device, "timed", lambda _: (7.0, None))
    rates = {256: 5.0, 512: 9.5, 2048: 10.0}
    seconds = {1024: 3.0, 4096: 2.0, 16_384: 1.0}
    monkeypatch.setattr(
        benchmark,
        "training_rate",
        lambda _, options, __: {"pairs/s": rates[options.batch_words], "compile s": 1.0},
    )
    monkeypatch.setattr(
        check_device.entities,
        "fit_twice",
        lambda _, options: {"s": seconds[options.block_cells], "compile s": 1.0},
    )
    assert check_device.run(shrink=20)
    printed = capsys.readouterr().out
    assert "no GPU or TPU" in printed and printed.count("agrees") == 5
    assert "Finding the senses takes 7 s" in printed
    assert "batch_words=512\n" in printed and "block_cells=16384\n" in printed

    here, cpu = compared
    wrong = here._replace(sense_losses=np.nan, entity_cosines=here.entity_cosines[::-1])
    assert [check.passed for check in compare(wrong, cpu)] == [True, False, False, True, True]


def test_an_error_in_a_measuring_process_reaches_the_user():
    with pytest.raises(ValueError, match=r"data\.name must be one of"):
        benchmark.measure(benchmark.skip_gram_rate, "no such set")
