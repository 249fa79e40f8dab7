"""Prints a few answers from the two models that `make demo` has just trained.

python -m experiments.demo
"""

import facets
import mixtures
from experiments.runs.console import short_errors

_FACETS_RUN = "runs/demo-facets"
_ENTITY = "Angola: Economy"
# Each question, with the weight that it gives to the similarity in each facet.
_QUESTIONS: dict[str, dict[int | str, float]] = {
    "the same topic, another place": {"topic": 1, "place": -1},
    "the same place, another topic": {"place": 1, "topic": -1},
}

_SENSES_RUN = "runs/demo-senses"
_WORD = "apollo"
_SENTENCES = (
    "The crew of Apollo landed on the moon",
    "The Greeks built a temple to the god Apollo",
)


def main() -> None:
    with short_errors():
        facet_model = facets.load(f"{_FACETS_RUN}/model.npz")
        sense_model = mixtures.load(f"{_SENSES_RUN}/model.npz")
        _show_facets(facet_model)
        _show_senses(sense_model)
        print(f"\nOpen {_FACETS_RUN}/report.html and {_SENSES_RUN}/report.html in a browser.")


def _show_facets(model: facets.Model) -> None:
    print(f'\nFacets: the Wikipedia sections nearest to "{_ENTITY}"')
    for question, weights in _QUESTIONS.items():
        names = [name for name, _ in model.most_similar(_ENTITY, weights, topn=3)]
        print(f"  {question}   {'; '.join(names)}")


def _show_senses(model: mixtures.Model) -> None:
    print(f'\nSenses: what "{_WORD}" can mean, learned with no dictionary')
    for sense, share in model.senses(_WORD).items():
        neighbours = [word for word, _, _ in model.most_similar(_WORD, sense, topn=6)]
        print(f"  {_WORD}:{sense}  {share:4.0%} of its uses   {', '.join(neighbours)}")
    for sentence in _SENTENCES:
        posterior = model.disambiguate(_WORD, sentence)
        confidence = min(posterior.max(), 0.99)  # Rounding must not claim certainty.
        print(f'  {_WORD}:{posterior.argmax()}  {confidence:4.0%} sure in       "{sentence}"')


if __name__ == "__main__":
    main()
