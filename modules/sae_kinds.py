"""The kinds of SAE that can be trained, each as a sae-lens config for a given `sae.k`."""

from collections.abc import Callable
from typing import Any

SAE_KINDS: dict[str, Callable[[int], dict[str, Any]]] = {
    "topk": lambda k: {"architecture": "topk", "k": k},
    "l1": lambda k: {"architecture": "standard"},
    "jumprelu": lambda k: {
        "architecture": "jumprelu",
        "jumprelu_sparsity_loss_mode": "quadratic",
        "target_l0": k,
        "jumprelu_ste_to_input": True,
        "jumprelu_init_threshold": 0.1,
        "jumprelu_bandwidth": 0.5,
    },
}
