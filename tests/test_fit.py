import io
import subprocess
import sys

import pytest

from belief_lab import execution
from belief_lab.fit import main
from belief_lab.settings.files import packaged
from belief_lab.studies import load_config


@pytest.mark.parametrize(
    ("arguments", "code", "expected"),
    [
        (["--help"], 0, list(packaged())),
        (["--config", "spectrum", "--help"], 0, ["--data.text_column"]),
        (["--config", "spectrum", "--data.pth", "x"], 2, ["Did you mean --data.path?"]),
        (["--config", "spectrun"], 2, ["Did you mean spectrum?"]),
        ([], 2, ["--config"]),
    ],
)
def test_help_and_mistakes_are_answered_without_heavy_imports(arguments, code, expected):
    script = (
        f"import sys; from belief_lab.fit import main; code = main({arguments});"
        " assert not {'torch', 'sklearn', 'transformers'} & set(sys.modules); sys.exit(code)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == code
    assert "Traceback" not in done.stderr
    assert all(text in done.stdout + done.stderr for text in expected)


@pytest.mark.parametrize("name", packaged())
def test_a_printed_config_loads_as_the_same_config(name, tmp_path, capsys):
    assert main(["--config", name, "--seed", "3", "--print_config"]) == 0
    (tmp_path / "printed.yaml").write_text(capsys.readouterr().out, "utf-8")
    assert load_config(tmp_path / "printed.yaml") == load_config(name, ["--seed", "3"])


def test_text_that_the_terminal_cannot_show_is_escaped(monkeypatch):
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["--config", "spectrum", "--data.path", "é.csv", "--print_config"]) == 0
    sys.stdout.flush()
    assert rb"\xe9.csv" in sys.stdout.buffer.getvalue()


def test_a_full_disk_ends_with_a_message_and_code_1(monkeypatch, capsys):
    def fill(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(execution, "execute", fill)
    assert main(["--config", "spectrum"]) == 1
    assert "the same command resumes" in capsys.readouterr().err
