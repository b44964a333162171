import numpy as np
import pytest

from belief_lab.errors import UserError
from belief_lab.settings.parse import as_arguments, override
from belief_lab.studies import load_config


def test_overrides_reach_sections_and_named_entries_and_leave_the_rest():
    config = load_config(
        "spectrum", ["--probes.alpha", "0.5", "--representations.smollm2.pooling=mean"]
    )
    assert (config.probes.alpha, config.probes.c) == (0.5, "auto")
    assert config.models["smollm2"].pooling == "mean"
    assert config.models["smollm2"].site == load_config("spectrum").models["smollm2"].site
    assert config.output_dir == "checkpoints/spectrum"
    changed = override(config, {"representations.minilm": None, "mlp.hidden": [4]})
    assert (list(changed.models), changed.mlp.hidden, changed.probes) == (
        ["smollm2"],
        (4,),
        config.probes,
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--alpha", "2"], "Did you mean --probes.alpha"),
        (["--dryrun"], "Did you mean --dry_run"),
        (["--splits.count", "many"], "splits.count"),
        (["--splits.count", "1"], "splits.count is 1; set it to 2 or more"),
        (["--probes.alpha", "0"], "probes.alpha is 0"),
        (["--seed", "-1"], "seed is -1"),
        (["--pipeline", "geometry"], "comes from the config file"),
        (["--representations.smollm2.site", "24"], "name a residual hook"),
        (["--representations.minilm.pooling", "mean"], "has no site"),
        (["--representations.tfidf.model", "x"], "neither tfidf nor vectors"),
        (["--representations", "{}", "--tfidf", "false"], "nothing to probe"),
        (["--sweep", "[" * 50 + "]" * 50], "nested more than 20 deep"),
    ],
)
def test_a_bad_setting_is_named(arguments, message):
    with pytest.raises(UserError, match=message):
        load_config("spectrum", arguments)


def test_a_typo_in_a_file_is_named(tmp_path):
    (tmp_path / "mine.yaml").write_text("base: spectrum\nprobes: {alhpa: 2}")
    with pytest.raises(UserError, match=r"probes\.alhpa\. Did you mean probes\.alpha"):
        load_config(tmp_path / "mine.yaml")


def test_values_are_read_as_they_were_meant(tmp_path):
    (tmp_path / "a.yaml").write_text("base: spectrum\ndata: {tier_order: [no, maybe, yes]}")
    assert load_config(tmp_path / "a.yaml").data.tier_order == ["no", "maybe", "yes"]
    (tmp_path / "b.yaml").write_text("base: toy\ndata: {tokens: 1e6}")
    config = load_config(tmp_path / "b.yaml", ["--sae.steps", "2e3"])
    assert (config.data.tokens, config.sae.steps) == (1_000_000, 2000)
    changed = override(config, {"seed": np.int64(3), "clustering.clusters": np.array([2, 4])})
    assert (changed.seed, changed.clustering.clusters) == (3, [2, 4])


def test_a_list_of_components_is_replaced_whole():
    given = [{"kind": "bloch", "alpha": 1.0, "beta": 2.0}]
    assert list(
        override(load_config("toy"), {"process.components": given}).process.build().components
    ) == ["bloch_0"]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"dry_run": True}, "not a setting but a flag"),
        ({"model.name": object()}, "model.name was given an object of type"),
        ({"judge.encoder": ["a text", "another"]}, "judge.encoder must name a file"),
        ({"confirm.run": "a text " * 50}, "confirm.run must name a file"),
    ],
)
def test_what_is_no_setting_is_named_briefly(settings, cause):
    with pytest.raises(UserError, match=cause) as refusal:
        load_config("gpt2", as_arguments(settings))
    assert len(str(refusal.value)) < 200
