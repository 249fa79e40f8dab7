"""Prints a few answers of the two models that `make demo` has just trained.

python -m experiments.demo
"""

import facets
import mixtures
from experiments.runs.console import short_errors

FACETS, SENSES = "runs/demo-facets", "runs/demo-senses"
ENTITY, WORD = "Angola: Economy", "apollo"
SENTENCES = ("The crew of Apollo landed on the moon", "The Greeks built a temple to the god Apollo")
_QUESTIONS: dict[str, dict[int | str, float]] = {
    "the same topic, another place": {"topic": 1, "place": -1},
    "the same place, another topic": {"place": 1, "topic": -1},
}


def main() -> None:
    with short_errors():
        sections, words = facets.load(f"{FACETS}/model.npz"), mixtures.load(f"{SENSES}/model.npz")
        print(f'\nFacets: the Wikipedia sections nearest to "{ENTITY}"')
        for question, weights in _QUESTIONS.items():
            names = (name for name, _ in sections.most_similar(ENTITY, weights, topn=3))
            print(f"  {question}   {'; '.join(names)}")

        print(f'\nSenses: what "{WORD}" can mean, learned with no dictionary')
        for sense, share in words.senses(WORD).items():
            neighbours = (word for word, *_ in words.most_similar(WORD, sense, topn=6))
            print(f"  {WORD}:{sense}  {share:4.0%} of its uses   {', '.join(neighbours)}")
        for sentence in SENTENCES:
            odds = words.disambiguate(WORD, sentence)
            print(
                f'  {WORD}:{odds.argmax()}  {min(odds.max(), 0.99):4.0%} sure in       "{sentence}"'
            )
        print(f"\nOpen {FACETS}/report.html and {SENSES}/report.html in a browser.")


if __name__ == "__main__":
    main()
