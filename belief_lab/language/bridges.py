"""Put a Hugging Face model under TransformerLens, which rewires the modules that it is given."""

import copy
from typing import Any
from unittest.mock import patch

from belief_lab.errors import UserError, require
from belief_lab.language import wiring
from belief_lab.language.reader import FINAL, Model
from belief_lab.language.weights import merge_adapters

BOOT = "transformer_lens.model_bridge.sources.transformers.source"


def boot(name: str, **options: Any) -> Any:
    """A bridge in evaluation mode. The options are those of `boot_transformers`."""
    import torch
    from transformer_lens.model_bridge import TransformerBridge

    from belief_lab.language.products import arrange_weights

    # For a multimodal model TransformerLens would run pip, which can replace torch. We read text.
    with patch(f"{BOOT}.load_modality_processor", lambda *_: None), torch.random.fork_rng([]):
        bridge = TransformerBridge.boot_transformers(name, **options)
    arrange_weights(bridge.original_model)
    return bridge.eval()


def borrow(given: Any, tokenizer: Any) -> Model:
    """Read a user's loaded model through a copy of its modules, which shares its weights."""
    import torch

    network = unwrapped(given)
    name = network.name_or_path or type(network).__name__
    twin, originals = _twin(network)
    tokens = torch.from_numpy(wiring.trial_text(len(twin.get_input_embeddings().weight)))
    with torch.no_grad():
        expected = twin(tokens.to(twin.device), use_cache=False).logits.float()
    merge_adapters(twin, name)
    try:
        # The bridge changes the special tokens of the tokenizer that it is given.
        bridge = boot(name, hf_model=twin, tokenizer=copy.deepcopy(tokenizer))
    except ValueError as error:
        raise UserError(f"TransformerLens cannot read {name}: {str(error)[:300]}") from None
    blocks = tuple(originals[id(block.original_component)] for block in bridge.blocks)
    model = Model(bridge, tokenizer, borrowed=given, borrowed_blocks=blocks)
    found = model.logits(model.read(tokens, [FINAL])[0])
    centred = [logits - logits.mean(-1, keepdim=True) for logits in (found, expected.to(found))]
    require(
        wiring.is_close(centred[0], centred[1], 1e-2 if model.is_float32 else 0.25),
        f"Under TransformerLens, {name} gives other logits than its own. If it has hooks or"
        " replaced layers, remove them.",
    )
    return model


def unwrapped(given: Any) -> Any:
    """The Hugging Face model inside those of torch.compile, data parallelism and PEFT."""
    from torch.nn import Module
    from transformers import PreTrainedModel

    modules = list(given.modules()) if isinstance(given, Module) else []
    network = next((module for module in modules if isinstance(module, PreTrainedModel)), None)
    if network is None:
        raise UserError(
            f"The model is a {type(given).__name__}; give a hub name, a folder, a Hugging Face"
            " model or a TransformerLens bridge."
        )
    require(
        not any(type(module).__module__.startswith("transformer_lens.") for module in modules),
        "A TransformerLens bridge has rewired this model; give the bridge in its place.",
    )
    require(
        not any(each.is_prompt_learning for each in getattr(given, "peft_config", {}).values()),
        "This adapter adds learnt tokens to each text, so it cannot be merged into its base.",
    )
    require(
        network.get_output_embeddings() is not None,
        f"A {type(network).__name__} has no output layer; load it with AutoModelForCausalLM.",
    )
    return network


def _twin(network: Any) -> tuple[Any, dict[int, Any]]:
    """A copy in evaluation mode, and the original of each of its modules, by their id."""
    from torch.nn import Parameter

    copies: dict[int, Any] = {id(buffer): buffer.detach() for buffer in network.buffers()}
    changes_its_weights = hasattr(network.base_model, "layers_are_rescaled")  # as RWKV does
    for weight in () if changes_its_weights else network.parameters():
        is_plain = type(weight) is Parameter  # a quantised weight carries its own scales
        copies[id(weight)] = Parameter(weight.detach(), False) if is_plain else weight
    for module in network.modules():
        for hook in (*module._forward_pre_hooks.values(), *module._forward_hooks.values()):
            copies[id(hook)] = hook  # or the object that a method belongs to would be copied
    twin = copy.deepcopy(network, copies).eval()
    twin.set_attn_implementation("eager")  # others drop Gemma-2's soft-capping
    twin.config.architectures = [type(network).__name__]
    return twin, {id(copies[id(module)]): module for module in network.modules()}
