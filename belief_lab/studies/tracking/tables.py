"""The tables of a tracking run, for its page and its CSV files."""

from dataclasses import asdict
from typing import Any

from belief_lab.report.claims import ClaimRow, claims_table
from belief_lab.report.numbers import significant
from belief_lab.report.tables import Column, Table
from belief_lab.studies.tracking.maths.alternatives import ANY_DISTANCE, FITTED_DISTANCE
from belief_lab.studies.tracking.maths.claims import Estimate
from belief_lab.studies.tracking.maths.label_swaps import LEAST_HARM
from belief_lab.studies.tracking.maths.states import ClassifierScores
from belief_lab.studies.tracking.results import Results

TABLE_NAMES = (
    "claims",
    "readings",
    "layers",
    "turns",
    "labels",
    "patching",
    "label_patching",
    "kl_by_position",
    "observers",
    "alternatives",
    "accuracy",
    "accuracy_by_position",
    "calibration",
    "training",
    "example",
)
RIVALS = {
    "token": "current token",
    "position": "position",
    "window": "window of tokens",
    "linear_filter": "linear filter",
    "bag_of_words": "bag of words",
    "position_and_tokens": "position and tokens",
    "next_token": "exact next-token distribution",
    "untrained_model": "untrained model",
}


def tables(results: Results) -> dict[str, Table]:
    """Those that this run has, by name."""
    found = [claims_table(claim_rows(results)), _readings(results), _layers(results)]
    for part in (_label_tables, _patching, _predictions, _classifier_tables, _training):
        found += part(results)
    return {str(table.name): table for table in (*found, _example(results)) if table.rows}


def claim_rows(results: Results) -> list[ClaimRow]:
    claims, margin = results.claims, results.margin
    used = ClaimRow("used", claims.used, "editing it moves the output as Bayes' rule would", margin)
    if results.labels:
        says = "another text's label raises the loss, in nats a token"
        used = ClaimRow("used", claims.used, says, LEAST_HARM)
    return [
        ClaimRow("decodable", claims.decodable, "a linear probe reads it", margin),
        ClaimRow("beyond_rivals", claims.beyond_rivals, "no rival accounts for that", margin),
        used,
        ClaimRow("predicts", claims.predicts, "it predicts better than the last token", margin),
        ClaimRow("specific", claims.specific, "this process fits better than others", margin),
    ]


def shown_claims(results: Results) -> list[ClaimRow]:
    """Labels never support the claims about predictions, so their page leaves those out."""
    hidden = ("predicts", "specific") if results.labels else ()
    return [row for row in claim_rows(results) if row.name not in hidden]


def rival_title(results: Results, name: str) -> str:
    is_fading = name == "linear_filter" and results.source != "process"
    return "decaying bag of words" if is_fading else RIVALS[name]


def rival_scores(results: Results) -> dict[str, float]:
    """The R² of each rival that this run has, by its title."""
    scores = asdict(results.rivals)
    return {rival_title(results, name): scores[name] for name in RIVALS if scores[name] is not None}


def classifiers(results: Results) -> dict[str, ClassifierScores]:
    """Whatever gives probabilities to the states or labels, by name."""
    if results.posterior:
        return {"exact belief": results.posterior.exact}
    if results.labels:
        return results.labels.sites | {"bag of words": results.labels.bag_of_words}
    return {}


def parameters(values: dict[str, float], most: int | None = None) -> str:
    return ", ".join(f"{name} = {value:.3f}" for name, value in list(values.items())[:most])


def _cells(name: str, found: Estimate) -> dict[str, float]:
    return {name: found.effect, f"{name}_low": found.interval[0], f"{name}_high": found.interval[1]}


def _with_interval(name: str, heading: str | None = None, **style: Any) -> Column:
    return Column(name, heading, ends=(f"{name}_low", f"{name}_high"), **style)


def _readings(results: Results) -> Table:
    scores = {f"best site, {results.best.site}": results.best.r2}
    scores["all sites joined"] = results.joined.r2
    scores |= {f"rival: {title}": r2 for title, r2 in rival_scores(results).items()}
    note = "On test texts."
    for name, r2 in (results.wrong_beliefs or {}).items():
        scores[f"best site, for a wrong process: {name.replace('_', ' ')}"] = r2
    if results.wrong_beliefs:
        note += (
            " A wrong process reads the same tokens under other rules. Related beliefs are read"
            " about as well as each other, so the claim specific compares their predictions."
        )
    if results.joined.narrowed:
        note += (
            " To be joined, each site was narrowed to its probe's directions and principal axes."
        )
    rows = [{"reading": name, "r2": r2} for name, r2 in scores.items()]
    columns = [Column("reading"), Column("r2", "R²")]
    return Table("readings", rows, columns, title="The probe and its rivals", note=note)


def _layers(results: Results) -> Table:
    return Table(
        "layers",
        [asdict(layer) for layer in results.layers],
        [Column("site"), Column("r2", "R²"), Column("untrained_r2", "R², untrained")],
        title="R² at each site",
        note="For the model, and for the same architecture untrained.",
    )


def _label_tables(results: Results) -> list[Table]:
    if not (labels := results.labels):
        return []
    rivals = [Column(name, rival_title(results, name), digits=2) for name in RIVALS]
    turns = Table(
        "turns",
        [
            {"turn": at.turn, "role": at.role, "texts": at.texts}
            | _cells("probe", at.probe)
            | {"chance": at.commonest, **at.rivals}
            for at in labels.by_turn
        ],
        [
            *map(Column, ("turn", "role", "texts")),
            _with_interval("probe", digits=2),
            Column("chance", digits=2),
            *rivals,
        ],
        title="Accuracy by turn",
        note="The share of a turn's test tokens at which the likeliest label is right. Chance is"
        " the share of its commonest label.",
    )
    each_label = Table(
        "labels",
        [{"label": e.label, "rows": e.rows, "probe": e.probe, **e.rivals} for e in labels.by_label],
        [Column("label"), Column("rows", "test tokens"), Column("probe", digits=2), *rivals],
        title="R² for each label",
        note="Of the best site's probe and of each rival, for that label against all others.",
    )
    return [turns, each_label]


def _patching(results: Results) -> list[Table]:
    if swaps := results.label_patching:
        patches = {
            "from a text with another label": swaps.other_label,
            "from a text with the same label": swaps.same_label,
            "along random directions": swaps.random,
        }
        table = Table(
            "label_patching",
            [{"patch": name} | _cells("rise", rise) for name, rise in patches.items()],
            [Column("patch"), _with_interval("rise", "rise in loss", form=significant)],
            title="Patching",
            note="In nats a token, with 95% intervals.",
        )
        return [table]
    if not results.patching:
        return []
    table = Table(
        "patching",
        [
            {"positions": window.positions}
            | _cells("moved", window.moved)
            | _cells("random", window.random)
            | {"closed": window.closed.effect, "right_sign": window.right_sign}
            for window in results.patching.windows
        ],
        [
            Column("positions"),
            *map(_with_interval, ("moved", "random")),
            *map(Column, ("closed", "right_sign")),
        ],
        title="Patching",
        note="The output's move as a share of Bayes' move; the share of the squared gap along that"
        " move which it closes; and the share of trials in which it went the right way.",
    )
    return [table]


def _predictions(results: Results) -> list[Table]:
    if not (results.behaviour and results.observers):
        return []
    by_position = Table(
        "kl_by_position",
        [asdict(at) for at in results.behaviour.by_position],
        title="KL by position",
        note="In nats. Order 0 sees no token, and order 1 the last.",
    )
    fitted = {
        "Bayes' filter, parameters fitted": results.observers.bayes,
        "Bayes' filter, true parameters": results.observers.hypothesis,
        "leaky counter": results.observers.leaky,
    }
    observers = Table(
        "observers",
        [
            {"observer": name, "explained": fit.explained, "parameters": parameters(fit.parameters)}
            for name, fit in fitted.items()
        ],
        title="Whose predictions these are",
        note="Two observers are fitted to the model's own next-token probabilities: the process's"
        " filter with its parameters free, and a leaky counter, whose token counts fade by the"
        " decay at each step. Explained is the share of variance on test texts.",
    )
    if not (found := results.specificity):
        return [by_position, observers]
    rows = [{"predictor": "the hypothesis", "error": found.error, "distance": 0.0}]
    for each in found.alternatives:
        row = {"predictor": each.name, "error": each.error, "distance": each.distance}
        rows.append(row | {"parameters": parameters(each.parameters)})
    alternatives = Table(
        "alternatives",
        rows,
        title="The hypothesis and its alternatives",
        note="Each alternative is fitted to the model's next-token probabilities. Error is its"
        " squared distance from them on test texts, and distance that from the hypothesis; the unit"
        " is the distance from the hypothesis to the best predictor that sees one token. An"
        f" alternative within {FITTED_DISTANCE} of the hypothesis is moved out that far before its"
        " error is taken. Any other process is the one nearest the model among all that lie"
        f" {ANY_DISTANCE} away or more.",
    )
    return [by_position, observers, alternatives]


def _classifier_tables(results: Results) -> list[Table]:
    overall, by_position, calibration = [], [], []
    for name, scores in classifiers(results).items():
        reader = {"reader": name}
        own = {key: value for key, value in asdict(scores.overall).items() if key != "position"}
        overall.append(reader | own | {"calibration_error": scores.calibration_error})
        by_position += [reader | asdict(at) for at in scores.by_position]
        calibration += [reader | asdict(each) for each in scores.calibration]
    true_state = "True state is the mean probability given to the right answer."
    pooled = "Late positions are pooled in runs."
    pair = "A pair is one row with one possible answer."
    return [
        Table("accuracy", overall, title="Accuracy of each reader", note=true_state),
        Table("accuracy_by_position", by_position, title="Accuracy by position", note=pooled),
        Table("calibration", calibration, title="Calibration", note=pair),
    ]


def _training(results: Results) -> list[Table]:
    rows = [
        {key: value for key, value in asdict(step).items() if key != "by_site"} | step.by_site
        for step in results.training or []
    ]
    note = "R² at the best site, on all sites joined, and at each site; KL in nats."
    return [Table("training", rows, title="Checkpoints", note=note)]


def _example(results: Results) -> Table:
    shown, rows = results.example, []
    for row, position in enumerate(shown.positions.tolist()):
        cells = {"position": position, "token": shown.tokens[row]}
        for view, values in (("true", shown.true), ("read", shown.read)):
            cells |= {f"{view} {name}": values[row, n] for n, name in enumerate(results.states)}
        rows.append(cells)
    note = "The values in the figure of one text."
    return Table("example", rows, title="The text, token by token", note=note)
