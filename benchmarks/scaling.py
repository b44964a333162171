"""Time and peak memory at N and 10 N tokens: `python -m benchmarks.scaling N --config toy ...`."""

import argparse
import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory


def measure(tokens: int, arguments: list[str]) -> tuple[float, float]:
    """Seconds and peak gigabytes of the whole command."""
    with TemporaryDirectory() as folder:
        own = ["--output_dir", folder, "--data.tokens", str(tokens)]
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "belief_lab.fit", *arguments, *own])
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise ChildProcessError("The run failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("tokens", type=int)
    options, arguments = parser.parse_known_args()
    small, large = (measure(factor * options.tokens, arguments) for factor in (1, 10))
    print(f"Time: {small[0]:.0f} s, then {large[0]:.0f} s: {large[0] / small[0]:.1f}×")
    print(f"Memory: {small[1]:.2f} GB, then {large[1]:.2f} GB: {large[1] / small[1] - 1:+.0%}")


if __name__ == "__main__":
    main()
