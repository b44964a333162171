"""A wheel built from a git clone, in an environment with its dependencies and no checkout."""

import json
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

from tests.shrunk import ATLAS, SPECTRUM, TOY, TRACKED_TOY, arguments
from tests.tiny_models import save_gpt2
from tests.tiny_spectrum import save_sentence_model

ROOT = Path(__file__).parents[1]
SOURCES = ["belief_lab", "configs", "datamodules", "modules", "pyproject.toml", "README.md"]
SOURCES += [".gitignore"]
IN_TURN = """
import json, sys
from belief_lab import fit
assert fit.__file__.startswith(sys.prefix)
fit.collect_seldom()
for command in json.loads(sys.argv[1]):
    assert fit.main(command) == 0, command
"""
"""One process imports the libraries once. Like `-m`, `-c` puts the user's folder on the path."""


def skipped(folder, names):
    return set(names) - set(SOURCES) if Path(folder) == ROOT else []


def test_every_study_runs_beside_a_users_own_modules_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    origin, source = tmp_path / "origin", tmp_path / "source"
    shutil.copytree(ROOT, origin, symlinks=True, ignore=skipped)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", origin]
    for words in (["init"], ["add", "."], ["commit", "-m", "All"], ["clone", ".", source]):
        subprocess.run([*git, *words], check=True)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True)
    venv.create(tmp_path / "env")
    python, [site] = tmp_path / "env/bin/python", tmp_path.glob("env/lib/*/site-packages")
    shutil.unpack_archive(*source.glob("dist/*.whl"), site, "zip")
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    shutil.rmtree(source)

    work = tmp_path / "work"
    (work / "modules").mkdir(parents=True)
    (work / "modules/__init__.py").write_text("raise SystemExit('the wrong modules')")
    models = {"representations.minilm.model": save_sentence_model(tmp_path / "bert")}
    models |= {"representations.smollm2": None}
    save_gpt2(tmp_path / "gpt2")
    studies = {"toy": TOY, "spectrum": SPECTRUM | models, "rrxor": TRACKED_TOY}
    studies["atlas"] = ATLAS | {"model.name": tmp_path / "gpt2"}
    commands = [["--config", name, *arguments(settings)] for name, settings in studies.items()]
    subprocess.run([python, "-m", "belief_lab.fit", "--help"], cwd=work, check=True)
    subprocess.run([python, "-c", IN_TURN, json.dumps(commands)], cwd=work, check=True)
    for name in studies:
        results = json.loads((work / "checkpoints" / name / "results.json").read_text())
        assert "report.html" in results["files"]


def test_a_clone_without_symlinks_finds_its_own_folders(tmp_path):
    shutil.copytree(ROOT, tmp_path, symlinks=True, ignore=skipped, dirs_exist_ok=True)
    for name in ("configs", "datamodules", "modules"):
        (tmp_path / "belief_lab" / name).unlink()
        (tmp_path / "belief_lab" / name).write_text(f"../{name}")
    program = "from belief_lab import configs, datamodules, modules; print(modules.__file__)"
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert Path(said.strip()) == tmp_path / "modules/__init__.py"
