"""The tables that say whether senses are real, and what they are worth in whole texts."""

import dataclasses
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean

from embedcore.io.senses import read_labelled_texts
from experiments.runs.tables import Table
from experiments.runs.verdicts import Comparison
from experiments.sense_study.catalog import Benchmarks
from experiments.sense_study.noise import share_noise
from experiments.sense_study.tables import Results
from mixtures import Corpus, Model, evaluation
from mixtures.baselines import WideWindow
from mixtures.evaluation.senses import SenseModel

_BASELINE = "wide window"
_ABOUT_BASELINE = f" The baseline, {_BASELINE}, is k-means on averages of the same word vectors."


def sense_tables(
    models: Mapping[str, Model], benchmarks: Benchmarks, corpus: Corpus | None = None
) -> Results:
    """For the models that can have several senses. With `corpus`, the baseline joins them."""
    several = {name: model for name, model in models.items() if model.params.logits.shape[1] > 1}
    if not (benchmarks.senses or benchmarks.word_lists) or not (several or corpus):
        return
    # A published set may be in another language than the model. The user's own must fit it.
    known = {
        name: uses
        for name, uses in benchmarks.senses.items()
        if name == uses.source
        or all(any(word in model for word in uses.words) for model in models.values())
    }
    for name in benchmarks.senses.keys() - known.keys():
        print(f"Skipping {name}: the model has none of its words.")
    benchmarks = dataclasses.replace(benchmarks, senses=known)
    rivals: dict[str, SenseModel] = dict(several)
    if corpus:
        vectors = [*(several or models).values()][-1]
        rivals[_BASELINE] = WideWindow(vectors, corpus, benchmarks.sense_words())
    scores = {
        name: [evaluation.sense_scores(model, uses) for uses in benchmarks.senses.values()]
        for name, model in rivals.items()
    }
    for at, (name, uses) in enumerate(benchmarks.senses.items() if several and corpus else ()):
        senses = Counter(word for word, _ in {*zip(uses.words, uses.senses, strict=True)})
        ours, theirs = (100 * scores[each][at].ari for each in (next(iter(several)), _BASELINE))
        noise = share_noise(ours, sum(count > 1 for count in senses.values()))
        yield Comparison(f"Telling senses apart (ARI on {name})", ours, _BASELINE, theirs, noise)
    rows = [
        [
            name,
            *(own.ari for own in scores[name]),
            *(100 * evaluation.split_share(model, own) for own in benchmarks.word_lists.values()),
            evaluation.mean_parameters(model) if isinstance(model, Model) else None,
        ]
        for name, model in rivals.items()
    ]
    columns = [
        "model",
        *(f"ARI on {name}" for name in benchmarks.senses),
        *(f"% of {name} split" for name in benchmarks.word_lists),
        "mean parameters a word",
    ]
    note = (
        "ARI is agreement with people's senses: 0 is chance, and 1 is full. Homonyms should be "
        "split, and plain words should not."
    )
    yield Table("Are the senses real?", columns, rows, note + _ABOUT_BASELINE * bool(corpus))
    if benchmarks.senses:
        rows = [
            [data, name, *own[at], 100 * fmean(word in rivals[name] for word in set(uses.words))]
            for at, (data, uses) in enumerate(benchmarks.senses.items())
            for name, own in scores.items()
        ]
        note = "V-measure favours many senses, and paired F favours few. Both are 1 at best."
        columns = ["set", "model", "ARI", "V-measure", "paired F", "% of words known"]
        yield Table("SemEval's scores", columns, rows, note)


def pseudo_word_table(
    model: Model, corpus: Corpus, fit: Callable[[Corpus], Model], plain: Sequence[str] = ()
) -> Table:
    """Trains again by `fit`. The groups come from `plain`, if the corpus has most of those."""
    is_listed = 2 * sum(word in model for word in plain) > len(plain)
    groups = evaluation.unrelated_groups(model, plain if is_listed else None)
    test = evaluation.pseudo_words(corpus, groups)
    retrained = fit(test.corpus)
    rivals: dict[str, SenseModel] = {
        "this recipe": retrained,
        _BASELINE: WideWindow(retrained, test.corpus, test.sizes),
    }
    rows = [
        [name, agreement, 100 * right]
        for name, rival in rivals.items()
        for agreement, right in [evaluation.pseudo_scores(rival, test)]
    ]
    source = "the list of plain words" if is_listed else "those that the model left whole"
    note = (
        f"{len(groups)} groups of unrelated words, from {source}, were each given one spelling: "
        f"{', '.join('+'.join(group) for group in groups)}."
    )
    columns = ["model", "ARI", "% with the right number of senses"]
    return Table("Pseudo-words", columns, rows, note + _ABOUT_BASELINE)


def topic_table(
    models: Mapping[str, Model], path: str, text_column: str, label_column: str, encoding: str
) -> Table:
    """On the texts of a table that have exactly one label."""
    labelled = zip(*read_labelled_texts(path, text_column, label_column, encoding), strict=True)
    single = [(text, own[0]) for text, own in labelled if len(own) == 1]
    texts, labels = [text for text, _ in single], [label for _, label in single]
    rows = [[name, evaluation.topic_accuracy(m, texts, labels)] for name, m in models.items()]
    note = (
        f"Logistic regression on `encode`, in five folds, of {len(texts):,} texts with one label."
    )
    return Table(f"Telling {label_column} from a text's vector", ["model", "% right"], rows, note)
