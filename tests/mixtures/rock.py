"""Two uses of "rock", the ambiguous word of the tests' corpus, and how to tell its senses."""

STONY = "Stone1 stone2, ROCK stone3 unheardof"
MUSICAL = "music1 music2 rock music3"


def topics_of(matches):
    return {word.rstrip("0123456789") for word, *_ in matches}


def stone_sense(model):
    return int(model.disambiguate("rock", STONY).argmax())
