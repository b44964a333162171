"""The lexical baseline: TF-IDF of words and word pairs, or of their letters, in any script."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, TypeAlias

import numpy as np
import regex
from scipy import sparse
from sklearn.feature_extraction.text import TfidfVectorizer

from belief_lab.errors import UserError

Terms: TypeAlias = Literal["words", "characters", "scikit-learn"]
"""The last is that library's own word pattern, which probes of results format 1 were fitted on."""

_SCRIPTS = ("Han", "Hiragana", "Katakana", "Hangul", "Thai", "Lao", "Khmer", "Myanmar", "Tibetan")
_UNSPACED = "[[" + "".join(rf"\p{{scx={name}}}" for name in _SCRIPTS) + r"]&&\p{L}]"
_SIGN = rf"(?:{_UNSPACED}\p{{M}}*)"
_LETTER = rf"[[\p{{L}}\p{{N}}_]--{_UNSPACED}]"
_TOKEN = regex.compile(
    rf"{_SIGN}|{_LETTER}(?:{_LETTER}|\p{{M}})+|\p{{Extended_Pictographic}}", regex.VERSION1
)
_TRIPLE = regex.compile(rf"{_SIGN}{{3}}", regex.VERSION1)


def _words(text: str) -> list[str]:
    """Words of two or more characters with their vowel marks, emoji, and pairs of these.

    Where a script does not put spaces between morphemes, runs of one to three signs stand in.
    """
    tokens = _TOKEN.findall(text.lower())
    return [*tokens, *map(" ".join, pairwise(tokens)), *_TRIPLE.findall(text, overlapped=True)]


def _vectorizer(kind: Terms, terms: Sequence[str] | None = None) -> TfidfVectorizer:
    analyses: dict[Terms, dict] = {
        "words": {"analyzer": _words},
        "characters": {"analyzer": "char_wb", "ngram_range": (1, 4)},
        "scikit-learn": {"ngram_range": (1, 2)},
    }
    analysis = analyses[kind]
    return TfidfVectorizer(min_df=2, max_df=0.95, sublinear_tf=True, vocabulary=terms, **analysis)


@dataclass(frozen=True)
class Lexicon:
    """A fitted TF-IDF, as plain data that can be stored."""

    terms: list[str]
    idf: np.ndarray
    kind: Terms

    def vectors(self, texts: Sequence[str]) -> sparse.csr_array:
        vectorizer = _vectorizer(self.kind, self.terms)
        vectorizer.idf_ = self.idf
        return sparse.csr_array(vectorizer.transform(texts))


def choose_terms(texts: Sequence[str]) -> Terms:
    """Words, unless most texts share none with another, as in a list of single words."""
    distinct = list(dict.fromkeys(text.lower() for text in texts))
    try:
        shared = np.diff(fit_lexicon(distinct).vectors(distinct).indptr) > 0
    except UserError:
        return "characters"
    return "words" if shared.mean() >= 0.5 else "characters"


def fit_lexicon(texts: Sequence[str], kind: Terms = "words") -> Lexicon:
    try:
        vectorizer = _vectorizer(kind).fit(texts)
    except ValueError:
        raise UserError(
            f"TF-IDF finds no {kind} that two training sentences share, without nearly all sharing"
            " them. Check --data.text_column, or leave the baseline out with --tfidf false."
        ) from None
    return Lexicon(vectorizer.get_feature_names_out().tolist(), vectorizer.idf_, kind)
