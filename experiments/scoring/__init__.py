"""Scores methods, and compares them in tables. Three ideas serve both facets and senses:

- A *score* is a record: one method's value of one metric, on one task, with one seed.
- A *table* is a pivot of records, with a row for each method and mean ± sd over the seeds.
- A *verdict* (win, tie or loss) comes from a paired bootstrap over the test items.

Read the files in this order:

    records.py       Scores and records, the metrics, and a workdir's scores.json.
    pivots.py        Tables of records, and the papers' published figures.
    verdicts.py      The paired bootstrap, and the table of verdicts that opens a report.
    facet_scores.py  From entities' vectors and labels to records.
    sense_scores.py  From a model of words and benchmarks to records.
    facet_run.py     What `experiments.moe` scores and prints, and its baselines.
    sense_run.py     What `experiments.gmkl` scores and prints, and its baselines.
    compare_runs.py  Finished runs side by side: their methods' names, and their summary.

The commands `experiments.score` and `experiments.reproduce` are built on these.
"""
