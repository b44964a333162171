"""The tracking claims for Wing, in toys that learnt Wing, another process, or nothing.

    python -m benchmarks.tracking_controls

Seeds 0 to 2, and the toy that learnt Strata on seed 0, were used in design. These seeds were not.
"""

import argparse
import contextlib
import io
import tempfile
from typing import Any

import belief_lab

TOY = {
    "transformer.layers": 2,
    "transformer.width": 32,
    "transformer.heads": 2,
    "transformer.mlp_width": 64,
    "transformer.steps": 400,
    "transformer.warmup_steps": 30,
    "transformer.learning_rate": 0.006,
    "transformer.batch_size": 32,
    "process.components": [{"kind": "wing"}],
    "training.checkpoints": 0,
    "data.tokens": 12_000,
    "data.context": 16,
    "patching.trials": 100,
}
SEEDS = (101, 102, 103)
CONTROLS: dict[str, dict[str, Any]] = {
    "Wing": {},
    "Strata": {"training.components": [{"kind": "strata"}]},
    "untrained": {"transformer.steps": 0},
}


def claims_of(settings: dict[str, Any], seed: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        made = belief_lab.run("rrxor", TOY | settings | {"seed": seed, "output_dir": folder})
        return belief_lab.open_run(made).results["claims"]


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    for name, settings in CONTROLS.items():
        for seed in SEEDS:
            cells = [
                f"{claim} {found['effect']:.2f} ({'shown' if found['passed'] else 'not shown'})"
                for claim, found in claims_of(settings, seed).items()
            ]
            print(f"{name}, seed {seed}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
