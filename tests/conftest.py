import json
import os
import shutil
from pathlib import Path

os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
os.environ.setdefault("NUMBA_NUM_THREADS", "1")

import pytest
from hypothesis import settings

from belief_lab.fit import main
from belief_lab.runs.stages import Job

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def command():
    """Run the real command in this process, and return its results."""

    def run(config, folder, *arguments):
        code = main(["--config", str(config), "--output_dir", str(folder), *map(str, arguments)])
        assert code == 0
        return json.loads((Path(folder) / "results.json").read_text())

    return run


@pytest.fixture
def job(tmp_path):
    return Job(0, tmp_path / "resume", tmp_path / "logs")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the human-rated files and the book corpus are not beside this checkout")
    return folder


@pytest.fixture(
    params=sorted(Path(__file__).parent.glob("fixtures/format_*")), ids=lambda p: p.name
)
def stored(request, tmp_path, monkeypatch):
    """A copy of a release's run folders, as the working directory."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    return Path.cwd()
