import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse

import facets
from experiments.data.facet_inputs import with_label_columns
from experiments.runs import cli


def test_coverage_is_reported_and_a_low_one_names_the_remedy(shop_job, tmp_path, capsys):
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("".join(f"kind0w{n} {n} 1 0\n" for n in range(18)))
    workdir = shop_job.run(tmp_path / "low", f"--config.gate.vectors={vectors}")
    printed = capsys.readouterr().out
    assert "for 9% of the words" in printed and "--config.gate.vectors=corpus" in printed
    assert 0.08 < json.loads((workdir / "metrics.json").read_bytes())["coverage"] < 0.1
    vectors.write_text("other 1 2 3\n")
    message = shop_job.refusal(tmp_path, f"--config.gate.vectors={vectors}")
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


def test_one_setting_gives_a_languages_stop_words_and_stems(shop_job, tmp_path):
    rows = [
        f"{n},{text},,,"
        for n, text in enumerate(["Die Schuhe", "die Tische", "Der Schuh", "Tisch"] * 2)
    ]
    (tmp_path / "laden.csv").write_text("\n".join(["name,text,kind,x,y", *rows]))
    job = shop_job._replace(data_path=tmp_path / "laden.csv")
    model = facets.load(job.run(tmp_path / "run", "--config.data.language=German") / "model.npz")
    assert model.words == ("schuhe", "tische") and int(model.search("des Tisches")[0][0]) % 2


def test_a_column_teaches_one_facet_and_a_file_seeds_another(shop_job, tmp_path, capsys):
    table = pd.read_csv(shop_job.data_path, dtype=str, keep_default_na=False)
    table["Town"] = [f"t{row % 4}" for row in range(len(table))]
    table.to_csv(tmp_path / "shop.csv", index=False)
    seeds, job = tmp_path / "seeds.txt", shop_job._replace(data_path=tmp_path / "shop.csv")
    seeds.write_text('kind: kind0w1 "kind1w1 kind1w2"\r\n\r\n  kind2w1, kind9w9\r\n')
    flags = ["model.taught=town", "model.taught_rows=8", f"model.seeds={seeds}", "evaluate"]
    flags = [f"--config.{flag}" for flag in (*flags, "evaluation.classifiers=")]
    workdir = job.run(tmp_path / "run", *flags)

    printed, model = "".join(capsys.readouterr()), facets.load(workdir / "model.npz")
    assert "Unknown seed word 'kind9w9'" in printed and "Taught: town, by 8 rows" in printed
    assert "Which facet follows which column" in printed
    assert model.facet_names == ("kind", "town")
    assert model.seeds[0] == ("kind0w1", "kind1w1 kind1w2", "kind2w1")
    (switch,) = json.loads((workdir / "metrics.json").read_text())["switches"]
    assert switch["columns"] == switch["facets"] and switch["switch_accuracy"] > 0.8

    seeds.write_text("kind: kind0w1")
    with pytest.raises(SystemExit, match="another run: model.seeds"):
        job.run(workdir, *flags)
    table["Town"] = table["Town"][::-1].tolist()
    table.to_csv(tmp_path / "shop.csv", index=False)
    with pytest.raises(SystemExit, match="the labels that teach"):
        job.run(workdir, *flags)


def test_rows_that_teach_are_not_scored():
    labels = {"colour": [("red",), None, ("blue",), ("red",)], "size": [("s",)] * 4}
    entities = facets.Entities(tuple("abcd"), ["x"] * 4, labels=labels)
    config = cli.parse(["moe", "--config.model.taught=Colour"], "configs/wiki.py")[0]
    word_data = facets.Data.from_texts(entities.texts, entities.names)
    data, held_out = with_label_columns(word_data, entities, config)
    assert data.taught == {"Colour": {0: ["red"], 2: ["blue"], 3: ["red"]}}
    assert held_out.labels == {"size": [None, ("s",), None, None]}
