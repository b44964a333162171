"""Fit the proposals' readers again on all the text, and keep what the predictions tell apart."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import torch

from belief_lab.language.reader import Model
from belief_lab.language.sites import Site
from belief_lab.stats.correlations import correlations
from belief_lab.studies.atlas.maths import chains
from belief_lab.studies.atlas.maths.readers import BLOCK_ROWS, PENALTIES, Sums
from belief_lab.studies.atlas.maths.reducing import Effects, Family, families_of
from belief_lab.studies.atlas.search import (
    Proposals,
    all_series,
    centred,
    sample_sums,
    series_at,
    solved,
)
from belief_lab.studies.atlas.streams import Sample, read_sample
from belief_lab.studies.atlas.text import Text

REFINING_TOKENS, REFINING_ROUNDS = 16_000, 6
COMMON_TOKENS = 1000


def further_sums(
    model: Model, text: Text, sites: list[Site], proposals: Proposals
) -> dict[int, Sums]:
    """For each site in use, the sums of more text, which is held only a block at a time.

    A block's posteriors come from chains that are fitted to the readers' series on it.
    """
    used, totals = proposals.used_sites, dict[int, Sums]()
    for block in text.blocks(REFINING_TOKENS) if used else []:
        sample = read_sample(model, block, [sites[site] for site in used])
        steps = chains.Steps(sample.text.timeline)
        for number, site in enumerate(used):
            stream = centred(sample.at(number), proposals, site)
            share = torch.from_numpy(proposals.on[:, proposals.members_at(site)].mean(0))
            series = series_at(stream, proposals, site)[steps.order] + share
            guess = chains.from_guess(series.clamp(0, 1), steps)
            sums = Sums.of(
                stream, chains.refitted(guess, series, steps, REFINING_ROUNDS).on[steps.restore]
            )
            totals[site] = totals[site] + sums if site in totals else sums
    return totals


def final_readers(
    model: Model, sample: Sample, proposals: Proposals, further: Mapping[int, Sums]
) -> Proposals:
    """The sample's last stream is `FINAL`."""
    if not len(proposals.state):
        return proposals
    read = proposals.read.copy()
    for site, sums in further.items():
        total = sample_sums(proposals, sample, site) + sums
        read[proposals.members_at(site)] = solved(proposals, site, total)
    refined = replace(proposals, read=read)
    series = all_series(refined, sample)
    spread = series.std(0).clip(1e-12)
    series = (series - series.mean(0)) / spread
    effects = Effects(correlations(series), _covariance_with_predictions(model, series, sample))
    standardised = replace(refined, read=(read / spread[:, None]).astype(np.float32))
    return _merged(standardised, families_of(effects, refined.state), series, sample)


def _merged(
    proposals: Proposals, families: list[Family], series: np.ndarray, sample: Sample
) -> Proposals:
    """One state for each family. Members from other sites are read again at its first one's."""
    state, site, read = proposals.state.copy(), proposals.site.copy(), proposals.read.copy()
    for family in families:
        first = family.members[0]
        if moved := [member for member in family.members if site[member] != site[first]]:
            stream = centred(sample.at(site[first]), proposals, site[first])
            sums = Sums.of(stream, torch.from_numpy(series[:, moved]))
            read[moved] = sums.weights(min(PENALTIES)).T.cpu().numpy()
        read[family.kept] = family.mixes @ read[family.members]
        state[family.kept], site[family.kept] = state[first], site[first]
    kept = [member for family in families for member in family.kept]
    return replace(proposals, state=state, site=site, read=read).only(kept)


def _covariance_with_predictions(model: Model, series: np.ndarray, sample: Sample) -> np.ndarray:
    """(members, tokens): with each common token's probability, over the root of its mean.

    On that scale no direction exceeds 1. Among logits, one that only moves unlikely tokens can
    dwarf the rest, and all states then look like variants of each other.
    """
    ids, counts = np.unique(sample.text.timeline.tokens, return_counts=True)
    common = ids[np.argsort(-counts, kind="stable")[:COMMON_TOKENS]]
    hidden = sample.at(-1)
    blocks = torch.from_numpy(series).float().split(BLOCK_ROWS)
    covariance, mean = torch.zeros(series.shape[1], len(common)), torch.zeros(len(common))
    for rows, block in zip(hidden.split(BLOCK_ROWS), blocks, strict=True):
        probabilities = model.logits(rows, common).softmax(1).cpu()
        covariance += block.T @ probabilities / len(series)
        mean += probabilities.sum(0) / len(series)
    return (covariance / mean.clamp(min=1e-12).sqrt()).numpy()
