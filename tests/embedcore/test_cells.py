import numpy as np

from embedcore.cells import NameIndex


def test_a_whole_number_finds_the_name_that_spells_it():
    assert NameIndex(["007", "7"], "entity")[np.int64(7)] == 1
