import numpy as np
import pytest

from belief_lab.language import cursor
from belief_lab.language.models import load_model, model_source
from belief_lab.language.reader import FINAL
from belief_lab.language.sites import Site
from belief_lab.runs.stages import Job
from tests import tiny_models


@pytest.mark.parametrize("name", ["gpt2", "gemma2", "native"])
def test_pieces_and_branches_equal_one_pass(name, tmp_path, monkeypatch):
    model = load_model(model_source(getattr(tiny_models, f"save_{name}")(tmp_path)), Job())
    rng, length = np.random.default_rng(0), min(40, model.context)
    tokens, marked = rng.integers(9, size=(3, length)), rng.random((3, length)) < 0.5
    marked[1] = False
    monkeypatch.setattr(cursor, "PIECE", 7)
    whole = model.gather(tokens, [Site(1), FINAL], marked)
    np.testing.assert_allclose(cursor.gather(model, tokens, [Site(1)], marked), whole, atol=2e-4)
    tokens[:, :-3], place = tokens[0, :-3], cursor.Cursor.start(model)
    place.advance(tokens[0, :-3])
    for _ in range(2):
        [final] = place.branch(3).read(tokens[:, -3:])
        np.testing.assert_allclose(final, model.read(tokens, [FINAL])[0][:, -3:], atol=2e-4)
