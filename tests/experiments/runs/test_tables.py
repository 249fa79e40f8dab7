from experiments.runs.tables import Table


def test_a_table_lines_up():
    rows = [["MEN", 58.04, 3000], ["YP-130", 7.0, None], ["RW", float("nan"), 12]]
    assert str(Table("Scores", ["set", "score", "pairs"], rows, "One seed.")).split("\n") == [
        "Scores",
        "set     score  pairs",
        "------  -----  -----",
        "MEN      58.0  3,000",
        "YP-130    7.0      -",
        "RW          -     12",
        "One seed.",
    ]
