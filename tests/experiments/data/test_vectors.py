"""Word vectors through the cache. tests/embedcore/io has the tests of the formats."""

from unittest import mock

import numpy as np

from experiments.data.vectors import default_gate_vectors, load_word_vectors


def test_a_file_is_parsed_once_and_its_skipped_rows_are_counted_each_time(write, capsys):
    path = write("a.vec", "café 0 1\nstove nan nan\n007 2 0.5\n".encode("cp1252"))
    parsed = load_word_vectors(path, "cp1252")
    with mock.patch("experiments.data.vectors.read_vector_file", side_effect=AssertionError):
        cached = load_word_vectors(path, "cp1252")
    for words, vectors in [parsed, cached]:
        assert words == ["café", "007"]
        np.testing.assert_array_equal(vectors, np.float32([[0, 1], [2, 0.5]]), strict=True)
    assert capsys.readouterr().out.count("Skipped 1 rows") == 2


def test_glove_is_used_where_it_can_be_had(data_folder, write):
    assert default_gate_vectors() is None
    write("data/vectors/glove-wiki-gigaword-50.gz", "2 2\nthe 0 1\ncafé 1 0\n")
    assert default_gate_vectors()[0] == ["the", "café"]
