"""Scores of any model: on word pairs, on labelled senses, on pseudo-words and on topics."""

from embedcore.io.senses import LabelledUses, read_uses
from mixtures.evaluation.pairs import detection, direction, similarity, similarity_in_context
from mixtures.evaluation.pseudo import pseudo_scores, pseudo_words, unrelated_groups
from mixtures.evaluation.senses import (
    mean_parameters,
    semeval_key,
    sense_agreement,
    sense_scores,
    split_share,
    stability,
)
from mixtures.evaluation.topics import topic_accuracy

__all__ = [
    "LabelledUses",
    "detection",
    "direction",
    "mean_parameters",
    "pseudo_scores",
    "pseudo_words",
    "read_uses",
    "semeval_key",
    "sense_agreement",
    "sense_scores",
    "similarity",
    "similarity_in_context",
    "split_share",
    "stability",
    "topic_accuracy",
    "unrelated_groups",
]
