"""The stage that proposes the slowest directions of the stream as candidates."""

from collections.abc import Iterator

import numpy as np

from belief_lab.datamodules.rows import Rows
from belief_lab.language.saes import Sae
from belief_lab.runs.stages import Job, stage
from belief_lab.states.slow import group_directions, slow_directions
from belief_lab.states.timeline import Timeline
from belief_lab.stats.splits import Split
from belief_lab.studies.geometry.analysis_settings import SlowSettings
from belief_lab.studies.geometry.feature_series import timeline_of
from belief_lab.studies.geometry.maths.coordinates import MOST_WITHOUT_GAP
from belief_lab.studies.geometry.stages.proposals import Proposed, write_subspaces


@stage("slow_subspaces")
def find_slow_subspaces(
    job: Job, out: Proposed, *, rows: Rows, sae: Sae | None, settings: SlowSettings
) -> None:
    """Fitted on fit documents, and ranked on select documents."""

    def batches() -> Iterator[tuple[np.ndarray, Timeline]]:
        for shard in rows.dense_shards:
            kept = (index := rows.index(shard)).split != Split.TEST
            yield rows.dense(shard)[kept], timeline_of(index[kept], scored=Split.SELECT)

    found = slow_directions(batches, settings.lags, settings.components, settings.directions)
    parts = {
        f"slow_{own[0] + 1}_{own[-1] + 1}": (found.read[:, own], found.write[own])
        for own in group_directions(found.autocorrelation, MOST_WITHOUT_GAP)
    }
    write_subspaces(job, out, "slow_subspaces", parts, found.centres, sae)
