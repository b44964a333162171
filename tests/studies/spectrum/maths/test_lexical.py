from itertools import product

import numpy as np
import pytest

from belief_lab.studies.spectrum.maths.lexical import choose_terms, fit_lexicon
from belief_lab.studies.spectrum.maths.linear import fit_ridge
from belief_lab.studies.spectrum.rated import read_rated
from belief_lab.studies.spectrum.settings import RatedDataSettings

SCRIPTS = {  # things, times, a bad and a good word, and what stands between words
    "Chinese": ("电影 天气 比赛", "今天 昨天 真的", "差 好", ""),
    "Japanese": ("えいが ホテル 天気", "きょう 昨日 とても", "わるい いい", ""),
    "Thai": ("หนัง อาหาร เพลง", "วันนี้ มาก จริง", "แย่ ดี", ""),
    "Korean": ("영화 날씨 음식", "오늘 어제 정말", "꽝 짱", " "),
    "Hindi": ("फ़िल्म खाना गाना", "आज कल बहुत", "बुरी सही", " "),
    "Arabic": ("فِيلْم طَعَام يَوْم", "جِدًّا حَقًّا أَمْسِ", "سَيِّئ جَيِّد", " "),
    "emoji": ("film meal song", "today again now", "😭 😍", " "),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_the_word_that_sets_the_score_is_read_in_any_script(script):
    *words, gap = SCRIPTS[script]
    texts = [gap.join(parts) for parts in product(*map(str.split, words))]
    score = np.arange(len(texts)) % 2.0
    x = fit_lexicon(texts[2:], choose_terms(texts)).vectors(texts)
    bad, good = fit_ridge(x[2:], score[2:], 0.01)(x[:2])
    assert good - bad > 0.6


def test_english_has_the_terms_of_scikit_learns_own_pattern():
    texts = read_rated(RatedDataSettings()).texts
    assert choose_terms(texts) == "words"
    assert fit_lexicon(texts).terms == fit_lexicon(texts, "scikit-learn").terms


def test_a_list_of_words_is_read_by_its_letters():
    stems = ["care", "hope", "help", "use", "joy", "power", "faith", "fruit"]
    words = [stem + ending for stem in stems for ending in ("less", "ful")]
    assert choose_terms([*words, "ice cream", "ice age", "Useful"]) == "characters"
    x = fit_lexicon(words[2:], "characters").vectors(words)
    bad, good = fit_ridge(x[2:], np.arange(14) % 2.0, 0.01)(x[:2])
    assert good - bad > 0.6
