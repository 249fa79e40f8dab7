"""The concordance has each use as it was written, with the sense that `tag` gives it."""

import csv
import gzip

import openpyxl
import pytest

from embedcore.io import files
from experiments import explore

TEXTS = ["Stone1, ROCK!  Xyzzy stone2 (rock).", "", "stone1 only", "=music1 «Rock» -music2"]


@pytest.fixture
def model(prose_run):
    return explore.load_model(prose_run)


def read_rows(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def expected_uses(model, texts, words=("rock",)):
    return [
        (number, start, end, text[start:end], sense, pytest.approx(probability, abs=1e-3))
        for number, text in enumerate(texts, 1)
        for token, sense, probability, start, end in model.tag(text, offsets=True)
        if token in words
    ]


def uses_in(rows):
    numbers = [[int(row[key]) for key in ("document", "start", "end", "sense")] for row in rows]
    return [
        (document, start, end, row["word"], sense, float(row["probability"]))
        for (document, start, end, sense), row in zip(numbers, rows, strict=True)
    ]


@pytest.mark.parametrize("name", ["lines.txt", "windows.txt.gz", "table.csv"])
def test_each_use_has_its_place_its_text_and_its_sense(ask, prose_run, model, tmp_path, name):
    source, output = tmp_path / name, tmp_path / "uses.csv"
    if name == "lines.txt":
        source.write_text("\n".join(TEXTS), encoding="utf-8")
    elif name == "windows.txt.gz":
        source.write_bytes(gzip.compress("\r\n".join([*TEXTS, ""]).encode("utf-8-sig")))
    else:
        rows = [f'{number},"{text}"' for number, text in enumerate(TEXTS)]
        source.write_text("\n".join(["id,text", *rows]), encoding="utf-8")
    ask(prose_run, "concordance", source, "Rock", "music2", f"--output={output}")
    rows = read_rows(output)
    assert uses_in(rows) == expected_uses(model, TEXTS, ["rock", "music2"])
    assert (rows[0]["left"], rows[0]["right"]) == ("Stone1, ", "!  Xyzzy stone2 (rock).")
    assert rows[0]["sense"] != rows[2]["sense"] and rows[2]["token"] == "rock"
    assert rows[2]["left"] == "'=music1 «"  # No spreadsheet runs it.


def test_a_long_document_gives_the_same_uses_however_it_is_cut(
    ask, prose_run, model, tmp_path, monkeypatch
):
    text = " ".join(["Music1 music2 rock"] * 30 + ["stone1, stone2: Rock"] * 30)
    (tmp_path / "long.txt").write_text(text)
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", 25)
    ask(prose_run, "concordance", tmp_path / "long.txt", "rock", f"--output={tmp_path}/uses.csv")
    rows = read_rows(tmp_path / "uses.csv")
    assert uses_in(rows) == expected_uses(model, [text])
    for row in rows[5:-5]:
        first, last = int(row["start"]) - len(row["left"]), int(row["end"]) + len(row["right"])
        assert text[first:last] == row["left"] + row["word"] + row["right"]
        assert text[first - 1] == text[last] == " "
        assert 70 < len(row["left"]) <= 80 and 70 < len(row["right"]) <= 80


def test_a_folder_of_wrapped_prose_goes_to_a_spreadsheet(ask, prose_run, tmp_path):
    (tmp_path / "books").mkdir()
    (tmp_path / "books/a.txt").write_text("=music1\nrock\nmusic2\n")
    (tmp_path / "books/b.txt").write_text("stone1 rock\n")
    output = f"--output={tmp_path}/uses.xlsx"
    ask(prose_run, "concordance", tmp_path / "books", "rock", "--document=file", output)
    _, first, second = openpyxl.load_workbook(tmp_path / "uses.xlsx").active.rows
    assert first[0].value.endswith("a.txt") and second[0].value.endswith("b.txt")
    assert [cell.value for cell in first[1:7]] == [1, 8, 12, "=music1\n", "rock", "\nmusic2"]
    assert first[4].data_type == "s" and second[1].value == 1


def test_printed_lines_are_aligned_and_grouped_by_sense(prose_run, model, tmp_path, capsys):
    texts = ["music1 " * 30 + "Rock \x1b[2J", "stone1 rock " + "stone2 " * 30, "music2\trock"]
    (tmp_path / "in.txt").write_text("\n".join(texts))
    explore.main([str(prose_run), "concordance", str(tmp_path / "in.txt"), "rock"])
    printed = capsys.readouterr().out
    tables = [table.splitlines() for table in printed.strip().split("\n\n")]
    assert [table[0][:6] for table in tables] == ["rock:0", "rock:1"]
    assert sorted(len(table[3:]) for table in tables) == [1, 2]
    lines = [line for table in tables for line in table[3:]]
    assert len({line.lower().index("rock") for line in lines}) == 1
    assert max(map(len, lines)) <= 100 and "\x1b" not in printed


def test_what_would_give_nothing_or_lose_a_file_is_refused(ask, prose_run, tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("text\nstone1 rock\n")
    for arguments, message in [
        (["rok"], "Close matches: 'rock'"),
        (["music1"], "has no use of music1"),
        (["rock", f"--output={source}"], "--overwrite"),
        (["rock", f"--output={tmp_path}/uses.doc"], "must name a format"),
    ]:
        with pytest.raises(SystemExit, match=message):
            ask(prose_run, "concordance", source, *arguments)


def test_tag_all_gives_the_offsets_that_tag_does(model):
    texts = [*TEXTS, "['Rock', 'stone1']"]
    tagged = list(model.tag_all(iter(texts), offsets=True))
    assert [
        [text[start:end] for *_, start, end in tags]
        for text, tags in zip(texts, tagged, strict=True)
    ][3:] == [["music1", "Rock", "music2"], ["Rock", "stone1"]]
    assert [[tag[:3] for tag in tags] for tags in tagged] == list(model.tag_all(texts))
