import pytest

from belief_lab.errors import UserError
from belief_lab.settings.files import locate, packaged, read_settings


def test_every_packaged_recipe_opens_with_its_description():
    assert {"spectrum", "spectrum_paper"} <= set(packaged())
    assert all(path.read_text("utf-8").startswith("# ") for path in packaged().values())


def test_a_path_comes_before_a_packaged_name(tmp_path):
    assert locate("spectrum", tmp_path) == packaged()["spectrum"]
    (tmp_path / "spectrum").write_text("seed: 1")
    assert locate("spectrum", tmp_path) == tmp_path / "spectrum"


def test_sections_merge_over_a_base_and_lists_and_sweeps_replace(tmp_path):
    (tmp_path / "a.yaml").write_text("mlp: {epochs: 1, hidden: [1, 2]}\nsweep: {seed: [0]}")
    (tmp_path / "b.yaml").write_text("base: a.yaml\nmlp: {hidden: [3]}\nsweep: {tfidf: [true]}")
    merged = {"mlp": {"epochs": 1, "hidden": [3]}, "sweep": {"tfidf": [True]}}
    assert read_settings(tmp_path / "b.yaml") == merged


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("base: r.yaml", "lead back to it"),
        ("sae: {k: 1}\nsae: {width: 2}", "line 2, repeats `sae`"),
        ("- seed", "must hold settings"),
        ("seed: [", "not valid YAML"),
        ("seed: !!python/name:math.pi", "not valid YAML"),
        ("a: &a [1]\nb: *a", "alias"),
        ("a: " + "[" * 5000, "nested more than 20 deep"),
        ("#" * 1_000_001, "over 1 MB"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_recipe_is_refused(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        read_settings(tmp_path / "r.yaml")
