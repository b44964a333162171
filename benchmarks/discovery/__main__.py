"""Run the benchmark of blind discovery."""

from benchmarks.discovery.command import main

main()
