import pytest

from belief_lab.errors import UserError
from belief_lab.settings.parse import override
from belief_lab.studies import load_config


def test_overrides_reach_sections_and_named_entries_and_leave_the_rest():
    config = load_config(
        "spectrum", ["--probes.alpha", "0.5", "--representations.smollm2.pooling=mean"]
    )
    assert (config.probes.alpha, config.probes.c) == (0.5, 1)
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
