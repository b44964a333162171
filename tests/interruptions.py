"""Run the command until it ends, with a full disk and then a SIGKILL in each stage.

`python -m tests.interruptions FOLDER ARGUMENTS...` prints how often each happened. Every try is a
fork of this process, so the libraries are imported once.
"""

import errno
import os
import signal
import sys
from collections import Counter
from importlib import import_module
from pathlib import Path

from belief_lab.fit import main

LIBRARIES = ["lightning", "sae_lens", "sentence_transformers", "transformer_lens.model_bridge"]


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
    codes = Counter()
    while not codes[0] and set(codes) <= {1, -9} and codes.total() < 200:
        if not (child := os.fork()):
            sabotage(Path(sys.argv[1]))
            os._exit(main(sys.argv[2:]))
        codes[os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])] += 1
    print(codes[1], codes[-9])
    sys.exit(not codes[0])
