"""What a run prints."""

import logging
import os
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

from rich import progress
from rich.console import Console

Item = TypeVar("Item")

terminal = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def say(*lines: str) -> None:
    for line in lines:
        terminal.print(line)


@contextmanager
def silenced() -> Iterator[None]:
    before, terminal.quiet = terminal.quiet, True
    try:
        yield
    finally:
        terminal.quiet = before


def progress_bar() -> progress.Progress:
    """A bar that vanishes when done, and is silent in logs and on all but the first process."""
    return progress.Progress(
        progress.TextColumn("  {task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        console=terminal,
        transient=True,
        disable=not terminal.is_terminal or os.environ.get("BELIEF_LAB_RANK", "0") != "0",
    )


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    with progress_bar() as bar:
        yield from bar.track(items, total=total, description=description)


def quiet_lightning() -> None:
    """Drop Lightning's start-up notes, and advice that does not apply to step-indexed batches."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    for pattern in (
        ".*does not have many workers",
        ".*resuming from a checkpoint that ended",
        ".*GPU available but not used",
        ".*LeafSpec",
        ".*`broadcast_buffers` is deprecated",
        ".*module\\(s\\) in eval mode",
        ".*The `srun` command is available",
    ):
        warnings.filterwarnings("ignore", pattern)


@cache
def quiet_tensorboard() -> None:
    """Its writing thread prints a traceback for an error that it also raises in the caller."""
    report = threading.excepthook

    def others(failure: threading.ExceptHookArgs) -> None:
        writes = type(failure.thread).__module__.startswith("tensorboard.")
        if not (writes and isinstance(failure.exc_value, OSError)):
            report(failure)

    threading.excepthook = others
