"""One way to fit every LightningModule: resumable, logged, and on the job's devices."""

from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.callbacks import LambdaCallback
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy

from belief_lab.runs import console
from belief_lab.runs.files import is_intact, vouched
from belief_lab.runs.stages import Job


def fit(
    job: Job,
    module: lightning.LightningModule,
    data: lightning.LightningDataModule,
    *,
    steps: int,
    shard: str | None = None,
    validate_every: int | None = None,
    save_every: int = 200,
    full_precision: bool = False,
) -> lightning.Trainer:
    """Train for `steps`, from the last checkpoint if there is an undamaged one.

    A `shard` is one of several independent fits in a stage and stays on this rank's device;
    without one, all ranks train the module together under DDP. `data` must start at
    `trainer.global_step`, as `SteppedData` does, for a resumed fit to equal an unbroken one.
    """
    console.quiet_lightning()
    console.quiet_tensorboard()
    together = shard is None and job.world_size > 1
    one_device = [job.local_rank] if job.accelerator == "cuda" else 1
    checkpoint = job.scratch and job.scratch / f"{shard or 'last'}.ckpt"
    bar = console.progress_bar()
    row = bar.add_task(shard or "training", total=steps)
    tick = LambdaCallback(on_train_batch_end=lambda t, *_: bar.update(row, completed=t.global_step))
    trainer = lightning.Trainer(
        accelerator=job.accelerator,
        devices=job.world_size // job.num_nodes if together else one_device,
        num_nodes=job.num_nodes if together else 1,
        strategy=DDPStrategy(broadcast_buffers=False) if together else "auto",
        plugins=[LightningEnvironment()],
        precision="32-true" if full_precision else job.precision,
        max_steps=steps,
        max_epochs=1,
        logger=TensorBoardLogger(job.logs, name="", version=shard or "") if job.logs else False,
        log_every_n_steps=max(1, min(25, steps // 10)),
        val_check_interval=min(validate_every, steps) if validate_every else None,
        check_val_every_n_epoch=None if validate_every else 1,
        limit_val_batches=None if validate_every else 0,
        num_sanity_val_steps=0,
        use_distributed_sampler=False,
        callbacks=[_Resumable(checkpoint, save_every), tick],
        enable_checkpointing=False,
        enable_model_summary=False,
        enable_progress_bar=False,
    )
    resume = checkpoint if checkpoint and is_intact(checkpoint) else None
    try:
        with bar, torch.enable_grad():  # Lightning turns it on, and would leave it so
            trainer.fit(module, datamodule=data, ckpt_path=resume, weights_only=True)
    except SystemExit:  # Lightning turns Ctrl-C into an exit
        raise KeyboardInterrupt from None
    return trainer


class _Resumable(lightning.Callback):
    def __init__(self, file: Path | None, every: int) -> None:
        self.file, self.every = file, every

    def on_train_batch_end(self, trainer: lightning.Trainer, *_: Any) -> None:
        step = trainer.global_step
        if not self.file or step % self.every or step >= trainer.max_steps or trainer.should_stop:
            return
        if trainer.is_global_zero:
            with vouched(self.file) as scratch:
                trainer.save_checkpoint(scratch, weights_only=False)
        else:
            trainer.save_checkpoint(self.file, weights_only=False)  # joins in; writes nothing
