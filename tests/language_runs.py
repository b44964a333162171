"""Run the language stages alone, and read Hugging Face's own model as the reference."""

import numpy as np

from belief_lab.datamodules.rows import RowIndex
from belief_lab.language.models import model_source
from belief_lab.runs.folder import Run
from belief_lab.runs.launch import Launcher
from belief_lab.settings.common import Config, TrainerSettings
from belief_lab.settings.corpus import DataSettings
from belief_lab.steps.corpus import corpus_tokens
from belief_lab.steps.source_settings import ModelSettings, Sources
from belief_lab.studies.geometry.stages.dictionary import read_rows
from tests.tiny_models import tiny_documents


def new_run(folder, seed=0, **trainer):
    trainer = TrainerSettings(accelerator="cpu", **trainer)
    return Run(Config(seed=seed, output_dir=str(folder), trainer=trainer), Launcher(folder))


def small_data(folder, documents=200, **changes):
    folder.mkdir(parents=True, exist_ok=True)
    file = folder / "corpus.txt"
    file.write_text("\n\n".join(tiny_documents(documents)))
    sizes = {"tokens": 3000, "context": 24, "shard_tokens": 700}
    return DataSettings(path=str(file), **sizes | changes)


def tokens_of(run, model_folder, data):
    return corpus_tokens(run, model_source(model_folder), data)


def dictionary_of(run, model_folder, data, sae, **model):
    source, settings = model_source(model_folder), ModelSettings(str(model_folder), **model)
    return read_rows(run, source, tokens_of(run, model_folder, data), Sources(settings, data, sae))


def all_rows(rows):
    """The index, dense activations and dense latents of every shard."""
    return (
        RowIndex.concatenate(map(rows.index, rows.shards)),
        np.concatenate([rows.dense(shard) for shard in rows.dense_shards]),
        np.concatenate([rows.sparse(shard).toarray() for shard in rows.shards]),
    )


def reference_model(folder, dtype="float32"):
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, attn_implementation="eager")
    return model.eval().requires_grad_(False)


def blocks_of(reference):
    body = getattr(reference.base_model, "decoder", reference.base_model)
    return body.h if hasattr(body, "h") else body.layers
