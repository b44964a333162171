"""The lexical baseline: TF-IDF of words and word pairs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from belief_lab.errors import UserError


def _vectorizer(terms: Sequence[str] | None = None) -> TfidfVectorizer:
    return TfidfVectorizer(
        ngram_range=(1, 2), min_df=2, max_df=0.95, sublinear_tf=True, vocabulary=terms
    )


@dataclass(frozen=True)
class Lexicon:
    """A fitted TF-IDF, as plain data that can be stored."""

    terms: list[str]
    idf: np.ndarray

    def vectors(self, texts: Sequence[str]) -> sparse.csr_array:
        vectorizer = _vectorizer(self.terms)
        vectorizer.idf_ = self.idf
        return sparse.csr_array(vectorizer.transform(texts))


def fit_lexicon(texts: Sequence[str]) -> Lexicon:
    try:
        vectorizer = _vectorizer().fit(texts)
    except ValueError:
        raise UserError(
            "TF-IDF finds no word that two training sentences share, without nearly all sharing"
            " it. Check --data.text_column, or leave the baseline out with --tfidf false."
        ) from None
    return Lexicon(vectorizer.get_feature_names_out().tolist(), vectorizer.idf_)
