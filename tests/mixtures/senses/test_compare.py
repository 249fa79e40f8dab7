import pytest

from mixtures import InputError

STONY = "stone1 stone2 rock stone3"
MUSICAL = "music1 music2 rock music3"


def test_comparing_finds_the_word_whose_sense_shifts(split_model):
    stone = split_model.tag(STONY)[2][1]
    (shift,) = split_model.compare([STONY] * 90 + [MUSICAL] * 10, iter([MUSICAL] * 100))
    assert (shift.word, shift.uses, shift.examples) == ("rock", (100, 100), (STONY, MUSICAL))
    assert [side[stone] for side in shift.shares] == [0.9, 0]
    assert shift.score > 0.5 > 0 > split_model.compare([STONY], [MUSICAL])[0].score
    with pytest.raises(InputError, match="no word that the model knows"):
        split_model.compare([STONY], ["xyzzy"])
