"""Run the command until it ends, with a full disk and then a SIGKILL in each stage.

`python -m tests.interruptions FOLDER CONFIG OPTIONS...` prints how often each happened. Every
try is a fork of this process, so the libraries are imported, and the code is read, once.
"""

import errno
import gc
import os
import signal
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

from belief_lab import fit as command
from belief_lab.runs.code import code_fingerprint
from belief_lab.runs.stages import Recipe
from belief_lab.studies import load_config

LIBRARIES = [
    "belief_lab.modules.sae",
    "belief_lab.modules.toy_transformer",
    "belief_lab.studies.geometry.study",
    "belief_lab.studies.geometry.page",
    "belief_lab.runs.training",
    "statsmodels.stats.multitest",
    "torch.utils.tensorboard",
]


def sabotage(marks):
    """A folder's first write finds the disk full, and the process dies in its second."""
    replace, written = Path.replace, Counter()

    def failing(scratch, target):
        folder = target.parent
        written[folder] += 1
        mark = marks / f"{folder.parent.name}-{folder.name}-{written[folder]}"
        if written[folder] <= 2 and not mark.exists():
            mark.touch()
            if written[folder] == 1:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            os.kill(os.getpid(), signal.SIGKILL)
        return replace(scratch, target)

    Path.replace = failing


if __name__ == "__main__":
    for library in LIBRARIES:
        import_module(library)
    config = load_config(sys.argv[2], sys.argv[3:])
    command.load_config = lambda *_: config
    for found in gc.get_objects():
        if type(found) is Recipe:
            code_fingerprint(found.build)
    gc.freeze()
    codes = Counter()
    while not codes[0] and set(codes) <= {1, -9} and codes.total() < 200:
        if not (child := os.fork()):
            sabotage(Path(sys.argv[1]))
            os._exit(command.main(["--config", sys.argv[2]]))
        codes[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])] += 1
    print(codes[1], codes[-9])
    sys.exit(not codes[0])
