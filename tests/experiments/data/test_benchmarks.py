"""The benchmarks of word senses, on small files in their published layouts."""

from experiments.data import benchmarks


def test_a_use_keeps_its_place_when_punctuation_goes(data_folder, write, monkeypatch):
    monkeypatch.setattr(benchmarks, "_COARSE_WSD_WORDS", ["bank"])
    files = {"test.data.txt": "4\twell , 3-fold ( bank ) .\n", "test.gold.txt": "1\n"}
    write("data/originals/CoarseWSD-20/bank", files)
    assert benchmarks._load_coarse_wsd().contexts == [(["well", "3", "fold", "bank"], 3)]

    rows = 'target\ttarget_position\tgold_sense_ids\tcontext\nbank\t6,11\t2\t"Two, Banks fell.\n'
    write("data/originals/Dataset-TWSI-dev.csv.gz", rows)
    uses = benchmarks._load_twsi()
    assert (uses.senses, uses.contexts) == (["2"], [(["two", "bank", "fell"], 1)])
