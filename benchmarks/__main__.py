"""Time each hot path beside its baseline: `python -m benchmarks [--json FILE] [NAME ...]`."""

import argparse
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from belief_lab.runs.store import write_json

NAMES = (
    "aanet_to_equal_loss",
    "extraction_against_bare_blocks",
    "layer_probes",
    "permutation_tests",
    "barycentric_test",
    "sae_training",
    "mlp_probes",
)


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(NAMES)}")
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here too")
    options = parser.parse_args(arguments)
    if unknown := [name for name in options.names if name not in NAMES]:
        parser.error(f"there is no benchmark {unknown[0]}; choose from {', '.join(NAMES)}")
    results = {}
    for name in options.names or NAMES:
        result = results[name] = import_module(f"benchmarks.{name}").measure()
        print(
            f"{name:<32}{result['ratio']:8.2f}×"
            f"  {result['seconds']:.3g} s against {result['baseline_seconds']:.3g} s",
            flush=True,
        )
        if options.json:
            write_json(options.json, results)


if __name__ == "__main__":
    main()
