"""An atlas in TensorBoard."""

from belief_lab.runs.stages import Job
from belief_lab.studies.atlas.atlas import Atlas


def log_curves(atlas: Atlas, job: Job) -> None:
    """Each state's R² against the site, and each claim's effect and the harm against the rank."""
    from torch.utils.tensorboard import SummaryWriter

    with SummaryWriter(job.logs) as writer:
        writer.add_scalar("coverage", atlas.coverage)
        for state in atlas.states:
            for number, r2 in enumerate(state.r2_by_site.values()):
                writer.add_scalar(f"r2_by_site/{state.id}", r2, number)
        for rank, state in enumerate(atlas.tested, 1):
            writer.add_scalar("by_rank/harm", state.harm, rank)
            for name, claim in state.claims.items():
                if claim.effect is not None:
                    writer.add_scalar(f"by_rank/{name}", claim.effect, rank)
