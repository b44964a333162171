import subprocess
import sys

import numpy as np
import pytest
import torch

from belief_lab.errors import UserError
from belief_lab.language.models import hub_errors, load_model, model_source
from belief_lab.language.reader import FINAL
from belief_lab.runs.stages import Job
from tests import tiny_models
from tests.language_runs import blocks_of, reference_model

TOKENS = torch.from_numpy(np.random.default_rng(0).integers(3, 300, (3, 30)))


@pytest.fixture(scope="module", params=["gpt2", "gemma2", "qwen2"])
def folder(request, tmp_path_factory):
    return getattr(tiny_models, f"save_{request.param}")(tmp_path_factory.mktemp(request.param))


def test_each_site_equals_a_direct_hook_the_last_block_included(folder, job):
    model, reference = load_model(model_source(folder), job), reference_model(folder)
    seen = {}
    for i, block in enumerate(blocks_of(reference)):
        second_norm = next(
            getattr(block, name)
            for name in ("ln_2", "pre_feedforward_layernorm", "post_attention_layernorm")
            if hasattr(block, name)
        )
        block.register_forward_hook(
            lambda _, given, out, i=i: seen.update({(i, "pre"): given[0], (i, "post"): out})
        )
        second_norm.register_forward_pre_hook(
            lambda _, given, i=i: seen.update({(i, "mid"): given[0]})
        )
    reference(TOKENS)
    assert len(seen) == 3 * tiny_models.LAYERS
    for (block, place), expected in seen.items():
        found = model.read(TOKENS, [f"blocks.{block}.hook_resid_{place}"])[0]
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(
    ("precision", "dtype", "tolerance"),
    [("32-true", "float32", 1e-4), ("bf16-mixed", "bfloat16", 0.05)],
)
def test_gemma_residuals_and_soft_capped_log_probabilities(tmp_path, precision, dtype, tolerance):
    folder = tiny_models.save_gemma2(tmp_path)
    model = load_model(model_source(folder), Job(precision=precision))
    reference = reference_model(folder, dtype)
    expected = reference(TOKENS, output_hidden_states=True)
    residuals, hidden = model.read(TOKENS, ["blocks.1.hook_resid_post", FINAL])
    found = model.logits(hidden).log_softmax(-1)
    assert residuals.dtype == found.dtype == torch.float32
    close = {"atol": tolerance, "rtol": 0}
    torch.testing.assert_close(residuals, expected.hidden_states[2].float(), **close)
    torch.testing.assert_close(found, expected.logits.float().log_softmax(-1), **close)
    uncapped = reference.lm_head(expected.hidden_states[-1]).float().log_softmax(-1)
    assert (found - uncapped).abs().max() > 0.5
    torch.testing.assert_close(model.logits(hidden, [7, 2]), model.logits(hidden)[..., [7, 2]])


def test_padding_with_bos_changes_nothing(folder, job):
    model = load_model(model_source(folder), job)
    padded = TOKENS.clone()
    padded[:, 0] = padded[:, 11:] = model.tokenizer.eos_token_id
    alone = reference_model(folder)(padded[:1, :11], output_hidden_states=True).hidden_states[2]
    found = model.read(padded, ["blocks.1.hook_resid_post"])[0][:1, :11]
    torch.testing.assert_close(found, alone, atol=1e-4, rtol=1e-4)


def test_nothing_after_the_site_runs(folder, job):
    model = load_model(model_source(folder), job)
    reached = []
    with model.editing("blocks.1.hook_resid_post", lambda x: reached.append(1) or x):
        model.read(TOKENS, ["blocks.0.hook_resid_post"])[0]
        assert not reached
        model.read(TOKENS, ["blocks.2.hook_resid_post"])[0]
    assert reached == [1]


def test_a_site_beyond_the_model_is_refused(folder, job):
    with pytest.raises(UserError, match="blocks run from 0 to 2"):
        load_model(model_source(folder), job).read(TOKENS, ["blocks.3.hook_resid_post"])[0]


def test_a_native_model_loads_silently(tmp_path, job, capsys):
    folder = tiny_models.save_native(tmp_path / "native")
    capsys.readouterr()
    model = load_model(model_source(folder), job)
    assert capsys.readouterr().out == ""
    [hidden] = model.read(TOKENS[:, :16] % 9, [FINAL])
    torch.testing.assert_close(model.logits(hidden), model.bridge(TOKENS[:, :16] % 9))


def test_a_gated_model_gets_a_message_that_says_what_to_do():
    import httpx
    from huggingface_hub.errors import GatedRepoError

    response = httpx.Response(403, request=httpx.Request("GET", "/config.json"))
    with pytest.raises(UserError, match=r"gated.*hf auth login"), hub_errors("owner/model"):
        raise GatedRepoError("no", response=response)


@pytest.mark.parametrize("installer", [[sys.executable, "-m", "pip"], ["pip"], ["uv", "pip"]])
def test_no_test_can_start_pip(installer_log, installer):
    assert subprocess.run([*installer, "--version"]).returncode == 1
    assert "--version" in installer_log.read_text()
    installer_log.unlink()


def test_a_multimodal_model_loads_without_an_installer(tmp_path, job, installer_log):
    folder = tiny_models.save_multimodal_gemma3(tmp_path)
    model = load_model(model_source(folder), job)
    assert model.bridge.cfg.is_multimodal
    assert not installer_log.exists()
    [hidden] = model.read(TOKENS, [FINAL])
    expected = reference_model(folder)(TOKENS).logits
    torch.testing.assert_close(model.logits(hidden), expected, atol=1e-4, rtol=1e-4)
