"""What users bring, through the whole commands. tests/experiments/data has the readers' tests."""

import fcntl
import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics.pairwise import cosine_similarity

import facets
import mixtures
from experiments.runs import checkpoints


def refusal(job, workdir, *flags):
    """The message, which is short, and left no model."""
    with pytest.raises(SystemExit) as stopped:
        job.run(workdir, *flags)
    message = stopped.value.code
    assert message.startswith("Error: ") and message.count("\n") <= 1
    assert not (workdir / "model.npz").exists()
    return message


def test_names_stay_text(shop_run, prose_run, awkward_names):
    assert facets.load(shop_run / "model.npz").entities[: len(awkward_names)] == awkward_names
    assert {"007", "null", "nan", "камень"} < set(mixtures.load(prose_run / "model.npz").words)


def test_descriptions_of_10_to_30_words_give_neighbours_as_good_as_lsas(shop_job, shop_run):
    """Six items share each pair of kind and town, and every count is 1."""

    def precision(vectors):
        nearest = (-cosine_similarity(vectors)).argsort(axis=1)[:, 1:6]
        return np.mean(nearest % 12 == np.arange(72)[:, None] % 12)

    texts = pd.read_csv(shop_job.data_path)["text"][:72]
    lsa = TruncatedSVD(8, random_state=0).fit_transform(TfidfVectorizer().fit_transform(texts))
    ours = precision(facets.load(shop_run / "model.npz").vectors[:72])
    assert ours > max(0.8, precision(lsa) - 0.05)


def test_an_entity_with_no_known_word_is_reported_and_never_offered(shop_job, tmp_path, capsys):
    model = facets.load(shop_job.run(tmp_path) / "model.npz")
    assert "no known word: 1, such as 'Blank'" in capsys.readouterr().out
    assert np.isfinite(model.vectors).all()
    for facet in [None, 0, 1]:
        offered = dict(model.most_similar("NA", facet, topn=100))
        assert len(offered) == 71 and "Blank" not in offered


def test_coverage_is_reported_and_a_low_one_names_the_remedy(shop_job, tmp_path, capsys):
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("".join(f"kind0w{n} {n} 1 0\n" for n in range(18)))
    workdir = shop_job.run(tmp_path / "low", f"--config.gate.vectors={vectors}")
    printed = capsys.readouterr().out
    assert "for 9% of the words" in printed and "--config.gate.vectors=corpus" in printed
    assert 0.08 < json.loads((workdir / "metrics.json").read_bytes())["coverage"] < 0.1
    vectors.write_text("other 1 2 3\n")
    message = refusal(shop_job, tmp_path, f"--config.gate.vectors={vectors}")
    assert "vectors.txt has none of the words" in message


def test_a_senses_run_serves_as_the_gates_vectors(shop_job, prose_run, tmp_path, capsys):
    """Also: more dimensions than entities, and one huge count."""
    words = [f"{topic}{number}" for topic in ["music", "stone"] for number in range(5)]
    counts = np.kron(np.eye(2), np.ones((2, 5)))
    counts[0, 0] = 1e30
    scipy.sparse.save_npz(tmp_path / "x.npz", scipy.sparse.csr_array(counts))
    (tmp_path / "x.words.txt").write_text("\n".join(words))
    unlabelled = tuple(setting for setting in shop_job.settings if "_columns" not in setting)
    job = shop_job._replace(data_path=tmp_path / "x.npz", settings=unlabelled)
    model = facets.load(
        job.run(tmp_path / "run", f"--config.gate.vectors={prose_run}") / "model.npz"
    )
    assert "for 100% of the words" in capsys.readouterr().out
    assert model.vectors.shape == (4, 8) and np.isfinite(model.vectors).all()
    assert model.most_similar("2")[0][0] == "3"


@pytest.mark.parametrize(
    ("job", "flags", "message"),
    [
        ("shop", "data.min_count=999", "Lower min_count"),
        ("prose", "data.min_count=999999", "Lower min_count"),
        ("shop", "model.total_dim=2000000", "This job needs about"),
        ("prose", "model.dim=2000000000", "This job needs about"),
        ("shop", "model.expert=3", "Did you mean --config.model.experts?"),
        ("shop", "rounds=3", "Did you mean --config.train.rounds?"),
        ("prose", "model.epochs=3", "Did you mean --config.train.epochs?"),
    ],
)
def test_settings_are_refused_before_any_work(job, flags, message, request, tmp_path):
    job = request.getfixturevalue(f"{job}_job")
    assert message in refusal(job, tmp_path / "run", f"--config.{flags}")
    assert not (tmp_path / "run").exists()


def test_an_empty_file_is_refused(shop_job, prose_job, tmp_path):
    (tmp_path / "empty.txt").write_text("\n")
    for job, cause in [(shop_job, "no entities"), (prose_job, "no words")]:
        message = refusal(job, tmp_path, f"--config.data.path={tmp_path / 'empty.txt'}")
        assert f"empty.txt has {cause}" in message


def test_divergence_stops_at_once_and_names_the_setting(prose_job, tmp_path):
    flags = ["--config.train.learning_rate=1e30", "--config.checkpoint_seconds=0"]
    assert "Lower learning_rate" in refusal(prose_job, tmp_path, *flags)
    saved = [record for _, record in checkpoints.records(tmp_path / "checkpoints")]
    assert all(len(record["history"]) <= 1 for record in saved)


def test_a_drive_without_locks_or_links_works(prose_job, tmp_path, monkeypatch):
    def unsupported(*_, **__):
        raise OSError(95, "Operation not supported")

    for name in ["flock", "lockf"]:
        monkeypatch.setattr(fcntl, name, unsupported)
    for name in ["link", "symlink"]:
        monkeypatch.setattr(f"os.{name}", unsupported)
    assert "rock" in mixtures.load(prose_job.run(tmp_path) / "model.npz")


def test_a_truncated_model_is_named_and_then_written_again(shop_job, shop_run, tmp_path):
    file = shutil.copytree(shop_run, tmp_path / "run") / "model.npz"
    file.write_bytes(file.read_bytes()[:-50])
    with pytest.raises(ValueError, match="model.npz is cut short"):
        facets.load(file)
    shop_job.run(file.parent)
    np.testing.assert_array_equal(*(facets.load(f).vectors for f in [file, shop_run / file.name]))


def test_help_lists_the_settings_that_matter(shop_job, prose_job, tmp_path, capsys):
    for job, keys in [
        (shop_job, "data.name_column data.text_columns model.experts model.total_dim gate.vectors"),
        (prose_job, "model.components model.dim model.covariance train.epochs"),
    ]:
        job.run(tmp_path, "--help")
        printed = capsys.readouterr().out
        for key in [*keys.split(), "data.path", "data.min_count", "data.encoding", "seed"]:
            assert f"--config.{key}=" in printed


def test_a_bucket_is_not_mistaken_for_a_local_folder(prose_job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="is an address. Mount it"):
        prose_job.run("gs://bucket/run")
    assert not any(tmp_path.iterdir())


def test_a_dry_run_shows_what_was_read_and_writes_nothing(shop_job, tmp_path, capsys):
    shop_job.run(tmp_path / "run", "--dry_run")
    printed = capsys.readouterr().out
    for part in ["shop.csv", "Columns: name, text, kind, x, y", "First text: kind0w", "=toy 24"]:
        assert part in printed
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


@pytest.mark.parametrize("command", ["moe", "gmkl"])
def test_help_and_refusals_import_nothing_slow(command):
    program = f"""if True:
        import contextlib, sys
        from experiments.{command} import main
        for sys.argv[1:] in [["--help"], ["--confg.seed=1"], ["--config.data.path=absent"]]:
            with contextlib.suppress(SystemExit):
                main()
        slow = {{"jax", "flax", "sklearn", "pandas", "gensim", "matplotlib"}}
        print(slow & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True).endswith("set()\n")


def test_experts_need_not_divide_the_dimensions(shop_job, tmp_path):
    model = facets.load(shop_job.run(tmp_path, "--config.model.experts=3") / "model.npz")
    assert len(model.facet_names) == 3 and np.isfinite(model.vectors).all()
