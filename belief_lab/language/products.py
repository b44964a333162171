"""The fastest exact route for float32 matrix products on this processor.

torch sends them to MKL, which uses AVX-512 only on Intel's processors. oneDNN uses it on AMD's
too, and is then up to twice as fast. Everywhere else torch's own route is the best.
"""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

FEWEST_ROWS, FEWEST_WEIGHTS = 64, 128 * 128
"""Below these, oneDNN spends longer on preparing a product than it saves."""


def fast_products() -> AbstractContextManager[Any]:
    """Within this, the Linear and Conv1D layers that this thread runs take the fastest route.

    It changes no module and no setting of torch. A product that needs a gradient is left to torch.
    """
    return OneDnnProducts() if onednn_is_faster() else nullcontext()


@cache
def onednn_is_faster() -> bool:
    """The processor's kind decides, and no timing, so that a machine always rounds alike."""
    processor: dict[str, Any] = getattr(torch.cpu, "get_capabilities", dict)()
    is_amd = processor.get("sse4a")  # no other maker has these instructions
    has_both = torch.backends.mkl.is_available() and torch.backends.mkldnn.is_available()
    return bool(is_amd and processor.get("avx512_f") and has_both)


def arrange_weights(network: torch.nn.Module) -> None:
    """Lay out GPT-2's transposed weights as oneDNN reads them fastest. No value changes."""
    from transformers.pytorch_utils import Conv1D

    if not onednn_is_faster():
        return
    for layer in network.modules():
        if isinstance(layer, Conv1D) and layer.weight.is_cpu:
            layer.weight.data = layer.weight.data.T.contiguous().T


def onednn_linear(
    rows: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None = None
) -> torch.Tensor:
    """rows @ weight.T + bias, with no gradient. A weight in rows or in columns is not copied."""
    if not weight.T.is_contiguous():
        weight = weight.contiguous()
    return torch.ops.mkldnn._linear_pointwise(rows.contiguous(), weight, bias, "none", [], "")


class OneDnnProducts(TorchFunctionMode):
    """Sends each large float32 product to oneDNN, which does it in float32."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.nn.functional.linear and not kwargs:
            inputs, weight, bias = args[0], args[1], args[2] if len(args) == 3 else None
        elif func is torch.addmm and not kwargs and len(args) == 3:
            bias, inputs, weight = args[0], args[1], args[2].T
        else:
            return func(*args, **(kwargs or {}))
        if not _suits_onednn(inputs, weight, bias):
            return func(*args)
        product = onednn_linear(inputs.reshape(-1, inputs.shape[-1]), weight, bias)
        return product.view(*inputs.shape[:-1], -1)


def _suits_onednn(inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None) -> bool:
    tensors = [inputs, weight] if bias is None else [inputs, weight, bias]
    is_plain = all(
        type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.is_cpu
        and tensor.dtype == torch.float32
        and tensor.layout == torch.strided
        for tensor in tensors
    )
    needs_gradient = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    if not is_plain or needs_gradient or torch.is_autocast_enabled("cpu") or weight.ndim != 2:
        return False
    return (
        (bias is None or (bias.shape == weight.shape[:1] and bias.is_contiguous()))
        and weight.numel() >= FEWEST_WEIGHTS
        and inputs.numel() >= FEWEST_ROWS * weight.shape[1]
    )
