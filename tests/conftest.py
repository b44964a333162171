import gc
import json
import os
import shutil
import sys
from pathlib import Path

# Rounding depends on the number of threads, and tests compare the results of processes exactly.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", MKL_NUM_THREADS="1")
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")  # UMAP takes longer to compile than to map 30 rows

import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from belief_lab.fit import main
from belief_lab.runs.stages import Job

threadpool_limits(1)  # jaxtyping's plugin loads numpy's BLAS before this file is read
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("quick")

SLOWEST = [
    "studies/geometry/test_toy.py",
    "test_docs.py",
    "studies/geometry/test_arrays.py",
    "test_on_cards.py",
    "studies/geometry/test_language.py",
    "studies/spectrum/test_spectrum.py",
    "test_wheel.py",
    "studies/tracking/test_tracking.py",
    "studies/atlas/test_finding.py",
    "test_check.py",
]
"""These files start first, so that the workers end together."""


@pytest.fixture(scope="session", autouse=True)
def installer_log(tmp_path_factory):
    """In every process that a test starts, pip and uv are stand-ins that note the call and fail."""
    folder = tmp_path_factory.mktemp("installers")
    log = folder / "calls"
    for name in ("pip.py", "pip", "pip3", "uv"):
        (folder / name).write_text(
            f"#!{sys.executable}\nimport sys\n"
            f"print(*sys.argv[1:], file=open({str(log)!r}, 'a'))\nsys.exit(1)\n"
        )
        (folder / name).chmod(0o755)
    with pytest.MonkeyPatch.context() as patch:
        for paths in ("PATH", "PYTHONPATH"):
            patch.setenv(paths, str(folder), prepend=os.pathsep)
        patch.setenv("PIP_NO_INDEX", "1")  # for a test that clears PYTHONPATH
        yield log


@pytest.fixture(autouse=True)
def no_installer_was_started(installer_log):
    yield
    if installer_log.exists():
        calls = installer_log.read_text()
        installer_log.unlink()
        pytest.fail(f"This test started an installer: {calls}")


@pytest.fixture(autouse=True)
def quick_collections():
    """Each would otherwise walk all that the libraries hold, which takes half a second."""
    gc.collect()
    gc.freeze()


@pytest.fixture(scope="session")
def command():
    """Run the real command in this process, and return its results."""

    def run(config, folder, *arguments):
        code = main(["--config", str(config), "--output_dir", str(folder), *map(str, arguments)])
        assert code == 0
        return json.loads((Path(folder) / "results.json").read_text())

    return run


@pytest.fixture
def forked_workers(monkeypatch):
    """Each worker of each stage would otherwise import for many seconds."""
    from tests.forks import forking_launch

    monkeypatch.setattr("belief_lab.runs.worker.elastic_launch", forking_launch)


@pytest.fixture
def job(tmp_path):
    return Job(0, tmp_path / "resume", tmp_path / "logs")


@pytest.fixture(scope="session")
def shared_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the human-rated files and the book corpus are not beside this checkout")
    return folder


@pytest.fixture
def stored(request, tmp_path, monkeypatch):
    """A copy of a release's run folders, as the working directory. Give its name indirectly."""
    folder = Path(__file__).parent / "fixtures" / request.param
    monkeypatch.chdir(shutil.copytree(folder, tmp_path / "stored"))
    return Path.cwd()


def pytest_generate_tests(metafunc):
    """A test of a `stored_run` is run on every run of every release."""
    if "stored_run" in metafunc.fixturenames:
        runs = sorted(Path(__file__).parent.glob("fixtures/format_*/*/results.json"))
        names = [file.parts[-3:-1] for file in runs]
        metafunc.parametrize(("stored", "stored_run"), names, indirect=["stored"])


def pytest_collection_modifyitems(config, items):
    if hasattr(config, "workerinput"):  # only under xdist
        places = {Path(__file__).parent / name: place for place, name in enumerate(SLOWEST)}
        items.sort(key=lambda item: places.get(item.path, len(places)))
