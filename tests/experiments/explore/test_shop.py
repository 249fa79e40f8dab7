"""What a shop does from the shell with a model of facets: ask, add, remove and export."""

import json
import shutil

import numpy as np
import openpyxl
import pandas as pd
import pytest

from experiments import explore


@pytest.fixture
def ask(capsys):
    def ask(*arguments):
        capsys.readouterr()
        explore.main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    return ask


@pytest.fixture
def workdir(shop_run, tmp_path):
    return shutil.copytree(shop_run, tmp_path / "run")


def read_text_table(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def test_weights_lists_and_explanations(ask, shop_run, tmp_path):
    model, stock = explore.load_model(shop_run), ["NA", "007", "item 40", "item 41"]
    (tmp_path / "stock.txt").write_text("\ufeff" + "\r\n".join(stock) + "\n\n", encoding="utf-8")
    pd.DataFrame({"Name": stock, "left": 1}).to_csv(tmp_path / "stock.csv")
    expected = model.most_similar(["null", "Café"], {0: 1, 1: -0.5}, among=stock)
    for listed in tmp_path.glob("stock.*"):
        found = ask(shop_run, "similar", "null", "Café", "--facet=0=1,1=-0.5", f"--among={listed}")
        assert [(each["entity"], each["cosine"]) for each in found["neighbours"]] == expected
    found = ask(shop_run, "explain", "NA", "007")["facets"]
    assert [list(each.values()) for each in found] == [
        [facet, *likeness] for facet, likeness in model.explain("NA", "007", 10).items()
    ]
    with pytest.raises(SystemExit, match="Weights go as in"):
        ask(shop_run, "neighbours", "NA", "--facet=0=much")


def test_all_neighbours_go_to_a_table(ask, shop_run, tmp_path):
    expected = pd.DataFrame(explore.load_model(shop_run).neighbours(1, 2).columns())
    for name in ("all.parquet", "all.csv"):
        ask(shop_run, "all-neighbours", tmp_path / name, "--facet=1", "--topn=2")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "all.parquet"), expected)
    written = read_text_table(tmp_path / "all.csv")
    assert len(written) == 144 and "'=1+1" in set(written.entity) - set(expected.entity)
    with pytest.raises(SystemExit, match="--overwrite"):
        ask(shop_run, "all-neighbours", tmp_path / "all.csv")


def test_a_model_is_added_to_and_renamed(ask, workdir, tmp_path):
    before, table = explore.load_model(workdir), tmp_path / "new.csv"
    table.write_text("sku,about\n008,kind1w3 town2w5\n009,unheardof\n")
    columns = ["--name-column=sku", "--text-columns=about"]
    ask(workdir, "add", table, *columns, f"--output={tmp_path / 'more.npz'}")
    assert explore.load_model(workdir).entities == before.entities
    assert "1 of them have no known word" in ask(workdir, "add", table, *columns)["message"]
    with pytest.raises(SystemExit, match="already has 2"):
        ask(workdir, "add", table, *columns)
    table.write_text("name,word,count\n010,town2w5,1\n010,kind1w3,1\n010,unheardof,4\n")
    ask(workdir, "add", table)
    ask(workdir, "rename", "0=first")

    after = explore.load_model(workdir)
    assert after.facet_names[0] == "first" and after.entities[-3:] == ("008", "009", "010")
    expected = before.transform(["kind1w3 town2w5", "", "kind1w3 town2w5"])
    np.testing.assert_allclose(after.vectors[-3:], expected, atol=1e-6)
    np.testing.assert_array_equal(
        explore.load_model(tmp_path / "more.npz").vectors, after.vectors[:-1]
    )


def test_entities_are_replaced_and_removed_and_a_refusal_changes_nothing(ask, workdir, tmp_path):
    before, table = explore.load_model(workdir), tmp_path / "new.csv"
    table.write_text("name,text\n007,kind1w3 town2w5\nnew,kind0w1\n")
    assert "Added 1 entities, and replaced 1" in ask(workdir, "add", table, "--replace")["message"]
    ask(workdir, "remove", "NA", f"--listed-in={table}", f"--output={tmp_path / 'fewer.npz'}")
    assert set(explore.load_model(tmp_path / "fewer.npz").entities) == set(before.entities) - {
        "NA",
        "007",
    }
    after, stored = explore.load_model(workdir), (workdir / "model.npz").read_bytes()
    np.testing.assert_allclose(
        after.vectors[2], before.transform(["kind1w3 town2w5"])[0], atol=1e-6
    )
    np.save(tmp_path / "x.npy", np.ones((2, 3)))
    for bad, message in [
        (["remove", "NA", "nobody"], "Unknown entity 'nobody'"),
        (["remove"], "Name the entities"),
        (["add", table, "--replace", f"--vectors={tmp_path / 'x.npy'}"], "the model's had none"),
    ]:
        with pytest.raises(SystemExit, match=message):
            ask(workdir, *bad)
    assert (workdir / "model.npz").read_bytes() == stored


def test_columns_are_given_facets_and_a_later_run_starts_from_the_model(
    ask, shop_job, tmp_path, capsys
):
    table, path = read_text_table(shop_job.data_path), tmp_path / "shop.csv"
    table["Price"] = [f"${row},000" if row % 4 == 1 else "" for row in range(len(table))]
    table[:60].to_csv(path, index=False)
    job = shop_job._replace(data_path=path)
    first = explore.load_model(job.run(tmp_path / "june", "--config.model.given=price,kind"))
    assert "The facet price is weak: only 25% of" in capsys.readouterr().out
    found = ask(tmp_path / "june", "neighbours", "item 29", "--facet=price=1,kind=1", "--topn=2")
    assert {each["entity"] for each in found["neighbours"]} == {"item 17", "item 41"}

    table[60:].to_csv(tmp_path / "new.csv", index=False)
    ask(tmp_path / "june", "add", tmp_path / "new.csv")
    table.to_csv(path, index=False)
    later = explore.load_model(job.run(tmp_path / "july", f"--config.start={tmp_path / 'june'}"))
    assert later.facet_names == first.facet_names
    added = explore.load_model(tmp_path / "june").vectors
    np.testing.assert_array_equal(later.vectors[:, 8:], added[:, 8:])
    assert np.sum(later.vectors[:60, :8] * first.vectors[:, :8], axis=1).mean() > 0.9
    with pytest.raises(SystemExit, match="price.* holds numbers, but has 'soon'"):
        table.assign(Price="soon")[:1].to_csv(path, index=False)
        ask(tmp_path / "july", "add", path, "--replace")


def test_vectors_alone_come_from_a_column_or_a_file(ask, shop_job, tmp_path):
    table = read_text_table(shop_job.data_path)[:72].drop(columns="text")
    vectors = np.eye(6)[np.arange(72) % 3] + np.random.default_rng(0).normal(0, 0.1, (72, 6))
    np.save(tmp_path / "x.npy", vectors)
    table.assign(embedding=list(vectors)).to_parquet(tmp_path / "shop.parquet")
    job = shop_job._replace(data_path=tmp_path / "shop.parquet")
    flags = ["data.text_columns=", "model.taught=kind", "model.taught_rows=20", "evaluate"]
    flags = [f"--config.{flag}" for flag in (*flags, "evaluation.classifiers=DT1")]
    model = explore.load_model(job.run(tmp_path / "run", *flags, "--config.data.vectors=embedding"))
    assert (model.neighbours("kind").indices % 3 == np.arange(72)[:, None] % 3).all()
    ask(tmp_path / "run", "add", job.data_path, "--replace")
    np.testing.assert_allclose(
        explore.load_model(tmp_path / "run").vectors, model.vectors, atol=1e-3
    )

    flags += [f"--config.data.vectors={tmp_path / 'x.npy'}", "--config.evaluate=False"]
    np.testing.assert_array_equal(
        explore.load_model(job.run(tmp_path / "b", *flags)).vectors, model.vectors
    )
    for bad, message in [
        (vectors[1:], r"shape \(71, 6\)"),
        (vectors * np.nan, "NaN"),
        (-vectors, "entities' vectors"),
    ]:
        np.save(tmp_path / "x.npy", bad)
        with pytest.raises(SystemExit, match=message):
            job.run(tmp_path / "b", *flags)


def test_an_export_keeps_the_tables_other_columns(ask, shop_job, shop_run, tmp_path):
    model, table = explore.load_model(shop_run), read_text_table(shop_job.data_path)
    table["code"] = "007"
    table[::-1].to_csv(tmp_path / "shop.csv", index=False)
    for name in ("out.parquet", "out.xlsx"):
        ask(shop_run, "export", tmp_path / name, f"--columns-of={tmp_path / 'shop.csv'}")
    written = pd.read_parquet(tmp_path / "out.parquet")
    for column in ("name", "text", "kind", "code"):
        assert written[column].tolist() == table[column][:72].tolist()
    assert written.x.tolist() == [row % 9 for row in range(72)]
    np.testing.assert_array_equal(written.iloc[:, 6:], model.vectors[:72])
    cell = openpyxl.load_workbook(tmp_path / "out.xlsx").active["C4"]
    assert (cell.value, cell.data_type) == ("=toy", "s")
    with pytest.raises(SystemExit, match="no room for other columns"):
        ask(shop_run, "export", tmp_path / "out.txt", f"--columns-of={shop_job.data_path}")
