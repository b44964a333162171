"""The tables of a geometry run, for its page and its CSV files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from markupsafe import Markup

from belief_lab.report.claims import ClaimRow, status
from belief_lab.report.corners import as_words
from belief_lab.report.numbers import p_value, significant
from belief_lab.report.tables import Column, Row, Table
from belief_lab.runs.results import dumped
from belief_lab.states.verdict import CLAIMS
from belief_lab.studies.geometry.analysis_settings import VerdictSettings
from belief_lab.studies.geometry.maths.controls import CONTROLS
from belief_lab.studies.geometry.methods import METHODS
from belief_lab.studies.geometry.report.leading import best_matches, candidates, nulls
from belief_lab.studies.geometry.results import (
    CandidateResult,
    Ranked,
    Results,
    Shown,
    TextSteering,
)

NAMES = ("candidates", "search", "steering", "vertices", "sources", "recovery", "confirmation")
VERDICTS = {True: "belief-like", False: "not belief-like", None: "no verdict"}
PREDICTORS = {
    "barycentric": "the weights",
    "best_latent": "the best feature",
    "all_latents": "all features",
    "linear_archetypes": "a flat simplex",
}


def tables(results: Results, searched: Sequence[Ranked]) -> dict[str, Table]:
    """Those that have a file, by its name. One that does not apply to this run has no rows."""
    search = Table("search", [_flat(dumped(each)) for each in searched])
    others = (_candidates, _steering, _vertices, _sources, _recovery, _confirmation)
    return {str(table.name): table for table in (search, *(make(results) for make in others))}


def claim_rows(entry: CandidateResult) -> list[ClaimRow]:
    return [
        ClaimRow(name, claim, CLAIMS[name].says, entry.margins.get(name))
        for name, claim in entry.dynamics.items()
    ]


def control_rows(entry: CandidateResult, settings: VerdictSettings) -> list[ClaimRow]:
    return [
        ClaimRow(name, claim, CONTROLS[name].failure, getattr(settings, CONTROLS[name].least))
        for name, claim in entry.measured.controls.items()
    ]


def diagnostics(entry: CandidateResult) -> Table:
    """What was measured of one candidate on test documents, and decides nothing."""
    measured, published, kl = entry.measured, entry.measured.published, entry.measured.kl
    splits = published.near_vertex, published.interior
    repeats = {
        "a random subspace": measured.random_subspace,
        "shuffled latents": measured.shuffled_latents,
    }
    values: dict[str, Any] = {
        **{
            f"R² of the targets from {PREDICTORS[name]}": r2
            for name, r2 in (measured.prediction_r2 or {}).items()
        },
        **{
            f"R² of the weights from the {name.replace('_', ' ')}": r2
            for name, r2 in (measured.explained_by or {}).items()
        },
        "published test: p near vertices, and inside": [p_value(s.p) for s in splits],
        "the same, with Bonferroni's correction": [p_value(s.p_bonferroni) for s in splits],
        **{f"published test passes on {name}": r.passed for name, r in repeats.items() if r},
        "passes the published filter on loss curves": entry.ranked.passed_filter,
        "KL between vertices over that within one": kl.ratio,
        "its p": None if kl.p is None else p_value(kl.p),
        "reconstruction cosine": measured.reconstruction_cosine,
        "vertices' shift between restarts, in edges": entry.ranked.vertex_spread,
        "share of rows near each vertex": None
        if measured.occupancy is None
        else list(measured.occupancy),
    }
    if truth := entry.truth:
        values |= {
            f"R² for the part that it predicts best, {truth.component}": truth.r2,
            "accuracy for that part's likeliest state": truth.accuracy,
            "vertex alignment error, in edges": truth.vertex_error,
        }
    rows = [
        {"measure": name, "value": value} for name, value in values.items() if value is not None
    ]
    return Table(None, rows, [Column("measure", ""), Column("value", "", digits=2)])


def steering_grid(steering: TextSteering) -> Table:
    columns = [Column("move"), Column("type"), Column("scale", form="{:g}".format)]
    columns += [Column("trials"), Column("hit_rate", digits=2), Column("sound", digits=2)]
    note = "A sound continuation is one that the judge gave to some vertex."
    return Table("steering", [dumped(cell) for cell in steering.grid], columns, note=note)


def trials(steering: TextSteering) -> Table:
    rows = [
        {
            "prompt": Markup("…{}<mark>{}</mark>").format(trial.before, trial.trigger),
            "move": f"V{trial.vertex} → V{trial.target}",
            "before steering": _judged(trial.unsteered, trial.target),
            "after": _judged(trial.steered, trial.target),
            "random direction": _judged(trial.random, trial.target),
        }
        for trial in steering.examples
    ]
    note = "The first test trials, whatever they showed, each with the judge's verdict."
    return Table(None, rows, note=note)


def _judged(shown: Shown, target: int | None) -> Markup:
    verdict = f"V{shown.verdict}" if isinstance(shown.verdict, int) else shown.verdict
    look = "pass" if shown.verdict == target else "fail"
    return Markup('{}<br><span class="{}">{}</span>').format(shown.text, look, verdict)


def recognition(steering: TextSteering) -> Table:
    judged = Column("accuracy", "judged right without steering", digits=2)
    rows = [asdict(row) for row in steering.accuracy]
    return Table(None, rows, [Column("vertex", form="V{}".format), Column("prompts"), judged])


def sae_health(results: Results) -> Table:
    sae = results.background.sae
    columns = [
        Column("variance_explained"),
        Column("cosine"),
        Column("l0", "active latents (L0)"),
        Column("dead_share"),
        Column("loss_clean", "model's loss"),
        Column("loss_spliced", "with the reconstruction"),
        Column("rows"),
        Column("bos_rows", "BOS rows left out"),
        Column("huge_norm_rows", "huge-norm rows left out"),
        Column("skipped_rows", "skipped tokens"),
    ]
    note = "On documents that it was not trained on. Variance is about the mean."
    rows = [asdict(sae)] if sae else []
    return Table(None, rows, columns, title="The sparse autoencoder", note=note)


def _candidates(results: Results) -> Table:
    recovery = results.background.recovery
    matches = best_matches(recovery) if recovery else {}
    rows = [
        _flat(dumped(entry))
        | {
            "verdict": VERDICTS[entry.verdict.belief_like],
            "claims_not_shown": [n for n, c in entry.dynamics.items() if c.passed is False] or None,
            "matched_to": [n for n, m in matches.items() if m.candidate == entry.id] or None,
        }
        for entry in (*candidates(results), *nulls(results))
    ]
    columns = [
        Column("id", link=lambda row: f"#{row['id']}"),
        Column("verdict"),
        Column("claims_not_shown"),
        Column("p_holm", "corrected p", form=p_value),
        Column("part_of"),
        Column("n_features", "features"),
        Column("n_vertices", "vertices"),
        Column("explained_by.token", "R² from the token", digits=2),
        Column("mixture"),
        Column("published.passed", "published test"),
        Column("steering.effect", "steering effect", digits=2),
        Column("matched_to"),
    ]
    note = "Holm's method corrects candidates among themselves, and nulls among themselves."
    return Table("candidates", rows, columns, note=note)


def _steering(results: Results) -> Table:
    rows = [
        {"id": entry.id, **row}
        for entry in results.candidates
        if isinstance(entry.steering, TextSteering)
        for row in steering_grid(entry.steering).rows
    ]
    return Table("steering", rows)


def _vertices(results: Results) -> Table:
    rows = [
        {"id": entry.id, "vertex": vertex} | asdict(tokens)
        for entry in results.candidates
        for vertex, tokens in enumerate(entry.meaning.vertices if entry.meaning else [])
    ]
    columns = [
        Column("vertex", form="V{}".format),
        Column("promotes", "a push toward it promotes", form=_words),
        Column("evidence", "tokens that move the state toward it", form=_words),
        Column("triggers", "commonest tokens near it", form=_words),
    ]
    return Table("vertices", rows, columns)


def _words(tokens: Iterable[str]) -> str:
    return " · ".join(as_words(tokens))


def _sources(results: Results) -> Table:
    rows = [
        {"id": entry.id, "number": place.number, "name": place.name, "rows": place.rows}
        | {f"weight_{vertex}": weight for vertex, weight in enumerate(place.weights.tolist())}
        for entry in results.candidates
        for place in (entry.meaning.sources if entry.meaning else [])
    ]
    most = max(entry.ranked.n_vertices or 0 for entry in results.candidates)
    weights = [Column(f"weight_{vertex}", f"V{vertex}", digits=2) for vertex in range(most)]
    columns = [Column("name", "file"), *weights, Column("rows", "test tokens")]
    note = "Where each file lies: its mean weight on each vertex. The search never saw the files."
    return Table("sources", rows, columns, note=note)


def _recovery(results: Results) -> Table:
    recovery = results.background.recovery
    rows = [
        {"method": method} | asdict(match)
        for method, scored in (recovery.methods if recovery else {}).items()
        for match in (scored.components if scored else [])
    ]
    columns = [Column("name", "part"), Column("method", form=lambda name: METHODS[name].title)]
    columns += [Column("candidate"), Column("r2", "R²"), Column("leakage")]
    note = "The rest of this page names each part's best match."
    return Table("recovery", rows, columns, note=note)


def _confirmation(results: Results) -> Table:
    rows: list[Row] = []
    for entry in results.candidates if results.earlier else []:
        earlier = (results.earlier or {})[entry.id].dynamics
        for name, now in entry.dynamics.items():
            row: dict[str, Any] = {"id": entry.id, "claim": name}
            for run, claim in (("earlier", earlier.get(name)), ("new", now)):
                if claim:
                    low, high = claim.interval or (None, None)
                    row |= {run: claim.effect, f"{run}_low": low, f"{run}_high": high}
                    row[f"{run}_status"] = status(claim)
            rows.append(row)
    columns = [
        Column("claim"),
        Column("earlier", "first run", form=significant, ends=("earlier_low", "earlier_high")),
        Column("earlier_status", "there"),
        Column("new", "new data", form=significant, ends=("new_low", "new_high")),
        Column("new_status", "here"),
    ]
    return Table("confirmation", rows, columns, note="Effects, with their 95% intervals.")


def _flat(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Single values under dotted names; lists are left to results.json."""
    flat: dict[str, Any] = {}
    for name, value in nested.items():
        if isinstance(value, Mapping):
            flat |= _flat(value, f"{prefix}{name}.")
        elif name == "interval":
            flat[f"{prefix}low"], flat[f"{prefix}high"] = value or (None, None)
        elif not isinstance(value, list | tuple):
            flat[prefix + name] = value
    return flat
