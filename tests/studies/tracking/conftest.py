import shutil
from contextlib import nullcontext
from unittest.mock import patch

import pytest

from belief_lab import execution
from belief_lab.studies import load_config
from tests import shrunk, tiny_models
from tests.shrunk import arguments

TEMPLATE = (
    "{% for m in messages %}{{ bos_token }}{{ m.role }}\n{{ m.content }}\n;{% endfor %}"
    "{% if add_generation_prompt %}{{ bos_token }}assistant\n{% endif %}"
)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return tiny_models.save_gpt2(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def track(command, model, tmp_path_factory):
    """Run a config, shrunk, and return its folder and results. A page takes longer than a run."""

    def run(name, settings=(), page=False):
        folder, small = tmp_path_factory.mktemp("run"), shrunk.tracking(load_config(name), model)
        with nullcontext() if page else patch.object(execution, "report", lambda *_: ""):
            return folder, command(name, folder, *arguments(small | dict(settings)))

    return run


@pytest.fixture(scope="session")
def chat_model(model, tmp_path_factory):
    folder = shutil.copytree(model, tmp_path_factory.mktemp("chat") / "model")
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder
