"""Two ranks on a stage that takes no time."""

import json
import os
import subprocess
import sys
import threading
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import pytest

from belief_lab.errors import UserError
from belief_lab.runs import launch, worker
from tests import ranks

ROOT = Path(__file__).parents[2]


def test_each_rank_is_a_process_of_its_own(tmp_path):
    [seen] = ranks.study(tmp_path, "well")
    sizes, processes, _ = zip(*(seen.by(rank).read() for rank in (0, 1)), strict=True)
    assert sizes == (2, 2) and len({*processes, os.getpid()}) == 3


@pytest.mark.parametrize(
    ("fate", "kind", "message"),
    [("killed", ChildProcessError, "Rank 1 failed"), ("refused", UserError, "dislikes its data")],
)
def test_the_rank_that_failed_is_the_one_named(tmp_path, fate, kind, message):
    with pytest.raises(kind, match=message):
        ranks.study(tmp_path, fate)


def test_followers_are_told_when_rank_0_fails_while_planning(tmp_path):
    command = [sys.executable, "-m", "belief_lab.fit", "--config=arrays", "--data.path=none.npz"]
    command += ["--trainer.devices=2", f"--output_dir={tmp_path}"]
    started = [
        subprocess.Popen(
            command,
            env=os.environ | {"RANK": str(rank), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"},
            cwd=ROOT,
            stderr=subprocess.PIPE,
            text=True,
        )
        for rank in (0, 1)
    ]
    said = [process.communicate(timeout=120)[1] for process in started]
    assert [process.returncode for process in started] == [2, 1]
    assert "Rank 0 ended the run" in said[1] and "none.npz" in said[1]


def test_a_rank_that_is_killed_inside_a_stage_ends_the_run_and_a_rerun_resumes(
    tmp_path, monkeypatch
):
    """The follower is a thread here. Like a killed process, it falls silent and reports nothing."""

    class Killed(BaseException):
        pass

    def start_workers(store, name, rank, count):
        if rank in doomed:
            raise Killed
        worker.build_share(json.loads(store.get(name)), rank)

    def follow():
        with suppress(Killed):
            launch.follow(tmp_path)

    def outer_ranks():
        return int(threading.current_thread().name == "follower"), 2

    def run():
        follower = threading.Thread(target=follow, name="follower")
        follower.start()
        try:
            return ranks.count_in_shards(tmp_path)
        finally:
            follower.join()

    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    monkeypatch.setattr(worker, "start_workers", start_workers)
    monkeypatch.setattr(launch, "outer_ranks", outer_ranks)
    monkeypatch.setattr(launch, "PULSE_SECONDS", 0.02)
    monkeypatch.setattr(launch, "BRIEFLY", timedelta(seconds=0.5))
    doomed = {1}
    with monkeypatch.context() as patch, pytest.raises(ChildProcessError, match="Rank 1 has been"):
        patch.setattr(launch, "SILENCE_SECONDS", 0.5)
        run()
    [kept] = tmp_path.glob("stages/shares/*/0.json")
    written, doomed = kept.stat().st_mtime_ns, set()
    assert run().by(1).read() == [1]
    assert kept.stat().st_mtime_ns == written
