"""Search a sample's streams for states, and find the site at which each is read best."""

from dataclasses import dataclass

import numpy as np
import torch

from belief_lab.studies.atlas.maths.features import slow_features
from belief_lab.studies.atlas.maths.grouping import grouped
from belief_lab.studies.atlas.maths.pruning import distinct_members
from belief_lab.studies.atlas.maths.readers import PENALTIES, Sums, validated_r2
from belief_lab.studies.atlas.maths.sharpening import candidates_in
from belief_lab.studies.atlas.streams import Sample

JOINED_SITES = 6


@dataclass(frozen=True)
class Proposals:
    """States before they are described or tested. Each has one or more two-valued members."""

    candidates: np.ndarray
    """(): how many were sharpened."""
    state: np.ndarray
    """(members,): the number of each one's state."""
    site: np.ndarray
    """(members,): the number of its state's site."""
    penalty: np.ndarray
    r2: np.ndarray
    """(sites, members): with which each posterior is read, on other groups than were fitted."""
    on: np.ndarray
    """(rows, members): the posteriors on the sample."""
    centres: np.ndarray
    """(sites, width): the sample's mean stream."""
    read: np.ndarray
    """(members, width). A posterior is about `(stream - centre) @ read + its mean`."""

    def members_at(self, site: int) -> np.ndarray:
        return np.flatnonzero(self.site == site)

    @property
    def used_sites(self) -> list[int]:
        return np.unique(self.site).tolist()

    def only(self, members: list[int]) -> "Proposals":
        return Proposals(
            candidates=self.candidates,
            state=self.state[members],
            site=self.site[members],
            penalty=self.penalty[members],
            r2=self.r2[:, members],
            on=self.on[:, members],
            centres=self.centres,
            read=self.read[members],
        )


def propose(sample: Sample, sites: int, rng: np.random.Generator) -> Proposals:
    """From a sample whose first streams are those of so many sites."""
    timeline = sample.text.timeline
    features = slow_features(map(sample.at, _joined_sites(sites)), timeline)
    candidates = candidates_in(features, timeline, rng)
    states = grouped(candidates, timeline)
    on = candidates.on[:, [member for members in states for member in members]]
    state = np.repeat(np.arange(len(states)), [len(members) for members in states])
    proposals = _at_best_sites(sample, sites, on, state, candidates.on.shape[1])
    return proposals.only(distinct_members(all_series(proposals, sample), state))


def _joined_sites(sites: int) -> list[int]:
    """A few, evenly spread. The first and last mostly hold the token and the prediction."""
    if sites <= JOINED_SITES:
        return list(range(sites))
    return sorted(
        {round(own * (sites - 1)) for own in np.linspace(0.1, 0.9, JOINED_SITES).tolist()}
    )


def _at_best_sites(
    sample: Sample, sites: int, on: torch.Tensor, state: np.ndarray, candidates: int
) -> Proposals:
    group = np.unique(sample.text.timeline.documents, return_inverse=True)[1]
    in_first_half = torch.from_numpy(group % 2 == 0).to(sample.device)
    centres, scores = [], []
    for stream in map(sample.at, range(sites)):
        centres.append(stream.mean(0))
        scores.append(validated_r2(stream.sub_(centres[-1]), on, in_first_half).numpy())
    r2 = np.max(scores, axis=1)
    site = (r2 @ (state[:, None] == state)).argmax(0)
    choice = np.argmax(scores, axis=1)[site, np.arange(len(state))]
    proposals = Proposals(
        candidates=np.array(candidates),
        state=state,
        site=site,
        penalty=np.array(PENALTIES)[choice],
        r2=r2,
        on=on.numpy(),
        centres=torch.stack(centres).cpu().numpy(),
        read=np.zeros((len(state), len(centres[0])), np.float32),
    )
    for number in proposals.used_sites:
        sums = sample_sums(proposals, sample, number)
        proposals.read[proposals.members_at(number)] = solved(proposals, number, sums)
    return proposals


def sample_sums(proposals: Proposals, sample: Sample, site: int) -> Sums:
    on = torch.from_numpy(proposals.on[:, proposals.members_at(site)])
    return Sums.of(centred(sample.at(site), proposals, site), on)


def solved(proposals: Proposals, site: int, sums: Sums) -> np.ndarray:
    """The readers (members, width) of a site's members, each under its own penalty."""
    penalties = proposals.penalty[proposals.members_at(site)]
    weights = {own: sums.weights(own).float().cpu().numpy() for own in set(penalties.tolist())}
    return np.array([weights[own][:, column] for column, own in enumerate(penalties.tolist())])


def centred(stream: torch.Tensor, proposals: Proposals, site: int) -> torch.Tensor:
    return stream.sub_(torch.from_numpy(proposals.centres[site]).to(stream))


def series_at(stream: torch.Tensor, proposals: Proposals, site: int) -> torch.Tensor:
    read = torch.from_numpy(proposals.read[proposals.members_at(site)])
    return (stream @ read.to(stream).T).cpu()


def all_series(proposals: Proposals, sample: Sample) -> np.ndarray:
    series = np.empty(proposals.on.shape, np.float32)
    for site in proposals.used_sites:
        stream = centred(sample.at(site), proposals, site)
        series[:, proposals.members_at(site)] = series_at(stream, proposals, site).numpy()
    return series
