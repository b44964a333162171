"""The benchmark of blind discovery: how much of what a probe reads does a method find unasked?"""

from benchmarks.discovery.command import main

__all__ = ["main"]
