"""Files of word pairs, as people and the authors of benchmarks save them."""

import pytest

from embedcore.errors import InputError
from embedcore.io.benchmarks import read_pairs, read_scws, read_wic, read_words


def saved(tmp_path, content, name="pairs.txt"):
    (tmp_path / name).write_bytes(content.encode())
    return tmp_path / name


@pytest.mark.parametrize(
    "content",
    [
        "null café 7.5\ncat dog 2\n",
        "\ufeffnull\tcafé\t7.5\r\n\r\ncat\tdog\t2",
        "# My ratings\nWord 1,Word 2,Human (mean)\nnull, café, 7.5\ncat,dog,2\n,,\n",
        'Ratings\n\na;b;score\n"null";"café";7,5\ncat;dog;2\n',
        "My word ratings\nof 2026,,\na,b,SimLex999\nnull,café,7.5\ncat,dog,2\n",
    ],
)
def test_ratings_as_people_save_them(tmp_path, content):
    pairs = read_pairs(saved(tmp_path, content))
    assert (pairs.first, pairs.second) == (["null", "cat"], ["café", "dog"])
    assert pairs.gold.tolist() == [7.5, 2]


@pytest.mark.parametrize(("true", "false"), [("True", "False"), ("yes", "NO"), ("1", "0")])
def test_labels(tmp_path, true, false):
    gold = read_pairs(saved(tmp_path, f"dog animal {true}\nanimal dog {false}")).gold
    assert (gold.dtype, gold.tolist()) == (bool, [True, False])


@pytest.mark.parametrize("cell", ["", "n/a", "NaN", "#DIV/0!"])
def test_an_unrated_pair_is_left_out_and_named(tmp_path, cell):
    with pytest.warns(UserWarning, match="line 1"):
        assert read_pairs(saved(tmp_path, f"a,b,{cell}\nc,d,2\n")).first == ["c"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no lines"),
        ("a b 1\nc d high\n", "line 2"),
        ("a b 1\nc\n", "line 2"),
        ("x,y,score\na,b,about 3\nc,d,2\n", "line 2"),
        ("a,b,7x\nc,d,2\n", "line 1"),
        ("a b 2\nc d True\n", "mixes"),
    ],
)
def test_bad_files_name_their_fault(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_pairs(saved(tmp_path, content))


def test_contexts_keep_the_word_s_position(tmp_path):
    row = ["1", "bank", "n", "shore", "n", "A bank , <b> banks </b> too", "<b> shore </b> line"]
    scws = read_scws(saved(tmp_path, "\t".join(row + ["4.5"] * 11)))
    assert scws.contexts == [((["a", "bank", "bank", "too"], 2), (["shore", "line"], 0))]
    data = saved(tmp_path, "bank\tN\t1-0\tThe bank .\tBanks lend .", "data.txt")
    wic = read_wic(data, saved(tmp_path, "F", "gold.txt"))
    assert wic.contexts == [((["The", "bank", "."], 1), (["Banks", "lend", "."], 0))]
    assert (scws.gold.tolist(), wic.gold.tolist()) == ([4.5], [False])


@pytest.mark.parametrize(
    "content",
    [
        "id,word1,word2,score\n1,007,cat,7.5\n2,cat,dog,2\n",
        "score,word2,word1\n7.5,cat,007\n2,dog,cat\n",
        "\tword1\tword2\tscore\n0\t007\tcat\t7.5\n1\tcat\tdog\t2\n",
        "word1,word2,raters,mean rating\n007,cat,12,7.5\ncat,dog,9,2\n",
        "word1\tword2\tPOS\tSimLex999\tSD(SimLex)\n007\tcat\tN\t7.5\t1\ncat\tdog\tN\t2\t1\n",
    ],
)
def test_spare_columns_are_told_apart_by_the_header(tmp_path, content):
    pairs = read_pairs(saved(tmp_path, content))
    assert (pairs.first, pairs.second) == (["007", "cat"], ["cat", "dog"])
    assert pairs.gold.tolist() == [7.5, 2]


def test_two_columns_that_could_be_the_rating_are_refused(tmp_path):
    with pytest.raises(InputError, match="could be the rating: x, y"):
        read_pairs(saved(tmp_path, "id,a,b,x,y\n1,cat,dog,2,3\n"))


def test_pairs_may_have_a_total_thousands_and_a_blank(write):
    path = write("a.csv", 'word1,word2,score\na,b,"1,500"\nc,d,\ne,f,900\nTotal,,2400\n')
    with pytest.warns(UserWarning, match="left out 2 totals or unrated pairs, from line 3"):
        assert read_pairs(path).gold.tolist() == [1500, 900]
    assert read_pairs(write("a.csv", "a\tb\t1,500\nc\td\t7,25\n")).gold.tolist() == [1.5, 7.25]


@pytest.mark.parametrize(
    "content", ["bank café", "\ufeffbank\r\ncafé\r\n", "bank, café,\n", '"bank";"café"\n']
)
def test_a_list_of_words_is_read_as_people_type_it(tmp_path, content):
    assert read_words(saved(tmp_path, content)) == ["bank", "café"]
