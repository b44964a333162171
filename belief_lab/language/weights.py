"""See that a network holds the weights of its files: all of them, and an adapter's too.

Hugging Face draws at random any weight that the files lack, and only logs it.
"""

import re
from collections.abc import Sequence
from typing import Any

from belief_lab.errors import UserError, require

RENAMED = {
    r"^(?:_orig_mod\.|module\.)+": "",  # added by torch.compile and DistributedDataParallel
    r"\._orig_mod\.": ".",
    r"lora_magnitude_vector\.default$": "lora_magnitude_vector.default.weight",  # DoRA's
}
"""Names under which weights are saved and transformers does not look for them."""
OFF_THE_PATH = re.compile(
    r"(^|\.)(pooler|original_module|visual|(vision|audio)_tower|multi_modal_projector)\."
)
"""Parts through which no text passes on its way to the stream or the logits."""


def check_loaded(network: Any, name: str) -> tuple[str, ...]:
    """Refuse a network whose body lacks a weight. Gives those that its output layer lacks.

    Whatever was not in the files becomes NaN, so that no figure can rest on it unnoticed.
    """
    tensors, body = network.state_dict(keep_vars=True), network.base_model
    computed = network._keys_to_ignore_on_load_missing or ()
    missing = [
        key
        for key, tensor in tensors.items()
        if tensor.is_floating_point()
        and not getattr(tensor, "_is_hf_initialized", False)  # set on each tensor that is loaded
        and not any(re.search(pattern, key) for pattern in computed)
    ]
    needed = [key for key in missing if not OFF_THE_PATH.search(key)]
    prefix = "" if body is network else f"{network.base_model_prefix}."
    in_body = [key for key in needed if key.startswith(prefix)]
    require(
        not in_body,
        f"The files of {name} lack {listed(in_body)}, which would be drawn at random. Save the"
        " whole model with save_pretrained, under the config that it was built from.",
    )
    for key in missing:
        tensors[key].data.fill_(float("nan"))
    return tuple(needed)


def listed(weights: Sequence[str]) -> str:
    if len(weights) == 1:
        return f"the weight {weights[0]}"
    return f"{len(weights)} weights, such as {', '.join(weights[:2])}"


def add_adapter(network: Any, name: str, revision: str | None) -> None:
    """Load an adapter that is stored apart from its base, as `from_pretrained` would."""
    from transformers.conversion_mapping import get_model_conversion_mapping

    renamed = get_model_conversion_mapping(network, RENAMED)
    network.load_adapter(name, adapter_kwargs={"revision": revision}, weight_mapping=renamed)


def merge_adapters(network: Any, name: str) -> None:
    """Add a PEFT adapter into the layers that it wraps, whose weights TransformerLens reads.

    The sums are new tensors, so a weight that is tied or shared keeps its value elsewhere.
    """
    if not any(type(module).__module__.startswith("peft.") for module in network.modules()):
        return
    try:
        _merge_below(network)
    except (NotImplementedError, ValueError) as error:
        raise UserError(f"The adapter of {name} cannot be merged into its base: {error}") from None


def _merge_below(parent: Any) -> None:
    from peft.tuners.tuners_utils import BaseTunerLayer
    from peft.utils.other import AuxiliaryTrainingWrapper
    from torch.nn import Parameter

    for name, layer in list(parent.named_children()):
        if isinstance(layer, BaseTunerLayer | AuxiliaryTrainingWrapper):
            for part in layer.modules():
                for key, weight in list(part.named_parameters(recurse=False)):
                    if type(weight) is Parameter:
                        setattr(part, key, Parameter(weight.detach().clone(), requires_grad=False))
            setattr(parent, name, _merged(layer))
        else:
            _merge_below(layer)


def _merged(layer: Any) -> Any:
    from peft.tuners.tuners_utils import BaseTunerLayer

    is_active = not layer.disable_adapters
    if not isinstance(layer, BaseTunerLayer):
        return layer.unload_and_optionally_merge_module(is_active, True, None)
    wrapped = layer
    while isinstance(wrapped, BaseTunerLayer):  # a layer with several weights is wrapped for each
        if is_active and not wrapped.merged:
            wrapped.merge(safe_merge=True)
        wrapped = wrapped.base_layer
    return wrapped
