"""The kinds of SAE that can be trained, each as a sae-lens config for a given k and width."""

from collections.abc import Callable
from typing import Any

SAE_KINDS: dict[str, Callable[[int, int], dict[str, Any]]] = {
    "topk": lambda k, width: {"architecture": "topk", "k": k},
    "batchtopk": lambda k, width: {"architecture": "batchtopk", "k": k},
    "matryoshka": lambda k, width: {
        "architecture": "matryoshka_batchtopk",
        "k": k,
        "matryoshka_widths": sorted({width // 16, width // 4, width} - {0}),
    },
    "l1": lambda k, width: {"architecture": "standard"},
    "jumprelu": lambda k, width: {
        "architecture": "jumprelu",
        "jumprelu_sparsity_loss_mode": "quadratic",
        "target_l0": k,
        "jumprelu_ste_to_input": True,
        "jumprelu_init_threshold": 0.1,
        "jumprelu_bandwidth": 0.5,
    },
}
