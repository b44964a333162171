"""One rank of one stage; `launch` starts it with a task file and its rank."""

import os
import sys
import threading
import traceback
from importlib import import_module
from pathlib import Path
from typing import get_type_hints

from pydantic import TypeAdapter

from belief_lab.errors import UserError
from belief_lab.runs.launch import outcome_file
from belief_lab.runs.stages import Job
from belief_lab.runs.store import read_json, write_json


def work(file: Path, rank: int) -> None:
    task = read_json(file)
    node, local_rank = divmod(rank, task["devices"])
    place = {
        "rank": rank,
        "local_rank": local_rank,
        "world_size": task["devices"] * task["num_nodes"],
        "num_nodes": task["num_nodes"],
    }
    module, name = task["recipe"]
    recipe = getattr(import_module(module), name)
    if recipe.parallel == "ddp":
        os.environ.update(
            MASTER_ADDR=task["host"],
            MASTER_PORT=str(task["port"]),
            NODE_RANK=str(node),
            LOCAL_RANK=str(local_rank),
        )
    hints = get_type_hints(recipe.build)
    recipe.build(
        TypeAdapter(Job).validate_python(task["job"] | place),
        **{n: TypeAdapter(hints[n]).validate_python(v) for n, v in task["arguments"].items()},
    )


def _end_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


def main(file: Path, rank: int) -> None:
    threading.Thread(target=_end_with_parent, daemon=True).start()
    outcome = {}
    try:
        work(file, rank)
    except Exception as error:
        if not isinstance(error, UserError | OSError):
            traceback.print_exc()
        outcome = {"error": str(error), "by_user": isinstance(error, UserError)}
    write_json(outcome_file(file, rank), outcome)


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]))
