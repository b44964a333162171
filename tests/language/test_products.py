import pytest
import torch
from transformers.pytorch_utils import Conv1D

from belief_lab.language import products
from belief_lab.language.models import load_model, model_source
from belief_lab.language.reader import FINAL
from tests.language_runs import reference_model
from tests.tiny_models import save_gpt2

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="no oneDNN")


@pytest.fixture
def routed(monkeypatch):
    """Takes oneDNN's route on any processor, and lists the weights that go that way."""
    weights, product = [], torch.ops.mkldnn._linear_pointwise

    def noted(rows, weight, *rest):
        weights.append(weight)
        return product(rows, weight, *rest)

    monkeypatch.setattr(products, "onednn_is_faster", lambda: True)
    monkeypatch.setattr(torch.ops.mkldnn, "_linear_pointwise", noted)
    return weights


def network_and_inputs():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        layers = torch.nn.Linear(256, 512), Conv1D(128, 512), torch.nn.Linear(128, 300, bias=False)
        return torch.nn.Sequential(*layers), torch.randn(40, 3, 256).transpose(0, 1)


@pytest.mark.parametrize("is_arranged", [False, True])
def test_products_are_exact_to_one_part_in_100_000(routed, is_arranged):
    network, inputs = network_and_inputs()
    if is_arranged:
        products.arrange_weights(network)
    with torch.no_grad(), products.fast_products():
        found = network(inputs)
    assert len(routed) == 3
    exact = network.double()(inputs.double())
    assert (found - exact).abs().max() < 1e-5 * exact.abs().max()


def test_it_steps_aside_for_gradients_and_leaves_nothing_behind(routed):
    network, inputs = network_and_inputs()
    network.requires_grad_(False)
    [expected] = torch.autograd.grad(network(inputs.requires_grad_()).sum(), inputs)
    with products.fast_products():
        [found] = torch.autograd.grad(network(inputs).sum(), inputs)
    network(inputs.detach())
    assert found.equal(expected) and not routed


def test_every_product_of_a_pass_takes_the_route(routed, tmp_path, job):
    folder = save_gpt2(tmp_path, width=128, layers=1)
    model, tokens = load_model(model_source(folder), job), torch.arange(80).view(2, 40)
    found = model.logits(*model.read(tokens, [FINAL]))
    assert sum(weight.numel() for weight in routed) == 12 * 128**2 + 128 * model.vocabulary
    torch.testing.assert_close(found, reference_model(folder)(tokens).logits, atol=1e-3, rtol=0)
