"""The tables of a spectrum run's results, for its CSV files and its page."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath

import numpy as np

from belief_lab.report.claims import claims_table
from belief_lab.report.numbers import number, p_value, significant
from belief_lab.report.tables import Column, Row, Table
from belief_lab.runs.results import dumped
from belief_lab.studies.spectrum.findings import claim_rows
from belief_lab.studies.spectrum.names import display_names
from belief_lab.studies.spectrum.results import RepresentationResult, Results
from belief_lab.studies.spectrum.settings import TFIDF

MODEL = Column("model", "representation")
FIGURES = {
    "ridge_r2": "Ridge R²",
    "mlp_regressor_r2": "MLP R²",
    "logistic_f1": "logistic F1",
    "mlp_classifier_f1": "MLP F1",
}
SCORE_FIGURES, TIER_FIGURES = ("r2", "mse"), ("accuracy", "f1")


def result_tables(results: Results) -> list[Table]:
    """Every table that follows from the results alone and has a file."""
    return [
        headlines(results),
        claims(results),
        comparisons(results),
        orders(results),
        transfers(results),
        ablations(results),
        Table("splits", _rows(results, _by_split)),
        Table("confusion", _rows(results, lambda each: _confusions(each, results.tiers))),
        Table("permutations", _rows(results, _nulls)),
        Table("layers", _rows(results, _layers)),
        Table("steering", _rows(results, _doses)),
    ]


def _rows(results: Results, rows_of: Callable[[RepresentationResult], Iterable[Row]]) -> list[Row]:
    names = display_names(results)
    return [
        {"representation": key, "model": names[key], **row}
        for key, each in results.representations.items()
        for row in rows_of(each)
    ]


def _mean(key: str, heading: str) -> Column:
    return Column(key, heading, spread=f"{key}_sd")


def headlines(results: Results) -> Table:
    columns = [
        MODEL,
        Column("decodable"),
        *(_mean(key, heading) for key, heading in FIGURES.items()),
        Column("score_p", form=p_value),
        Column("tier_p", form=p_value),
    ]
    note = (
        "Mean ± standard deviation over splits, which overlap, so it is not a standard error. Each"
        " p is that of the linear probe against shuffled labels."
    )
    return Table("summary", _rows(results, _headline), columns, note=note)


def probe_details(results: Results) -> Table:
    columns = [
        MODEL,
        _mean("ridge_mse", "Ridge MSE"),
        _mean("mlp_regressor_mse", "MLP MSE"),
        _mean("logistic_accuracy", "logistic accuracy"),
        _mean("mlp_classifier_accuracy", "MLP accuracy"),
        Column("ridge_alpha", "Ridge α", form=significant),
        Column("logistic_c", "logistic C", form=significant),
    ]
    note = (
        "MSE is the mean squared error. A penalty keeps a probe's weights small: a high α or a low"
        " C is a strong one. These are medians over splits."
    )
    return replace(headlines(results), columns=columns, note=note)


def _headline(each: RepresentationResult) -> Iterator[Row]:
    row: dict[str, object] = {"decodable": each.claims["decodable"].passed}
    for probe, figures in (
        ("ridge", SCORE_FIGURES),
        ("mlp_regressor", SCORE_FIGURES),
        ("logistic", TIER_FIGURES),
        ("mlp_classifier", TIER_FIGURES),
    ):
        scores = vars(getattr(each, probe))
        for figure in figures:
            row |= {f"{probe}_{key}": scores.get(key) for key in (figure, f"{figure}_sd")}
    gain = (each.gain_over_tfidf or {}).get("ridge_r2")
    row |= {
        "score_p": each.permutation.score_p,
        "tier_p": each.permutation.tier_p,
        "ablated_ridge_r2": each.ablation.linear.ridge_r2,
        "ridge_gain_over_tfidf_mean": gain and gain.mean,
        "ridge_gain_over_tfidf_low": gain and gain.low,
        "ridge_gain_over_tfidf_high": gain and gain.high,
        "ridge_alpha": each.ridge.alpha,
        "logistic_c": each.logistic.c,
        "tier_order_p": each.tier_order.p,
    }
    row |= {f"transfer_{n}_r": other.agreement.r for n, other in enumerate(each.transfer, 1)}
    if each.steering:
        low, high = each.steering.curve.interval
        effect = each.steering.curve.effect
        row |= {"steering_effect": effect, "steering_low": low, "steering_high": high}
    yield row


def claims(results: Results) -> Table:
    return Table("claims", _rows(results, lambda each: claims_table(claim_rows(each)).rows))


def comparisons(results: Results) -> Table:
    names = display_names(results)

    def row(figure: str, a: str, b: str, difference: float, low: float, high: float) -> Row:
        keys = {"figure": figure, "a": a, "b": b, "a_model": names[a], "b_model": names[b]}
        return keys | {"difference": difference, "low": low, "high": high}

    rows = [
        row("ridge_r2", pair.a, pair.b, pair.difference, *pair.interval)
        for pair in results.comparisons
    ]
    for key, each in results.representations.items():
        for figure, gain in (each.gain_over_tfidf or {}).items():
            if figure != "ridge_r2":
                rows.append(row(figure, key, TFIDF, gain.mean, gain.low, gain.high))
    columns = [
        Column("a_model", "this"),
        Column("b_model", "less this"),
        Column("figure", form=FIGURES.__getitem__),
        Column("difference", ends=("low", "high")),
    ]
    note = (
        "Differences on the same splits, with 95% intervals that allow for the splits' overlap but"
        " not for the number of pairs."
    )
    return Table("comparisons", rows, columns, title="Which representation is better?", note=note)


def orders(results: Results) -> Table:
    def rows_of(each: RepresentationResult) -> Iterator[Row]:
        mlp = vars(each.mlp_locality) if each.mlp_locality else {}
        yield vars(each.tier_order) | vars(each.locality) | {f"mlp_{k}": v for k, v in mlp.items()}

    columns = [
        MODEL,
        Column("p", "order p", form=p_value),
        Column("mean_distance", "distance of errors"),
        Column("chance_distance", "distance by chance"),
        Column("adjacent_share", "share adjacent"),
        Column("chance_adjacent_share", "share by chance"),
    ]
    note = (
        "The errors are the logistic probe's, and distance is in tiers. By chance, each mistaken"
        " row gets a wrong tier as often as the probe predicts that tier overall. The test of order"
        " needs five tiers."
    )
    title = "Order, and where the errors fall"
    return Table("order", _rows(results, rows_of), columns, title=title, note=note)


def transfers(results: Results) -> Table:
    def rows_of(each: RepresentationResult) -> Iterator[Row]:
        for other in each.transfer:
            row = dumped(other)
            low, high = row.pop("interval") or (None, None)
            yield row | {"low": low, "high": high}

    columns = [
        MODEL,
        Column("file", form=lambda path: PurePath(path).name),
        Column("n_rows", "rows"),
        Column("r", ends=("low", "high")),
        Column("r2", "R²"),
    ]
    note = (
        "r is the correlation of predictions with the other file's ratings. R² takes each file's"
        " ratings in its own standard units, and also counts predictions that are all too high, too"
        " low or too spread out."
    )
    return Table("transfer", _rows(results, rows_of), columns, title="Transfer", note=note)


def ablations(results: Results) -> Table:
    def rows_of(each: RepresentationResult) -> Iterator[Row]:
        yield dumped(each.ablation) | {f"leace_{k}": v for k, v in dumped(each.leace).items()}

    columns = [
        MODEL,
        _mean("ridge_r2", "Ridge: score"),
        _mean("random_r2", "Ridge: random"),
        _mean("permuted_r2", "Ridge: permuted"),
        _mean("leace_ridge_r2", "Ridge: LEACE"),
        _mean("mlp_r2", "MLP: score"),
        _mean("leace_mlp_r2", "MLP: LEACE"),
    ]
    note = (
        "Held-out R² after each removal. Every direction is found on training rows alone. LEACE is"
        " the least change that leaves those rows no linear trace of the score, so Ridge falls to"
        " about 0; what the MLP still reads is not linear."
    )
    return Table("ablation", _rows(results, rows_of), columns, note=note)


def variance_shares(results: Results) -> Table:
    keys = {
        "variance_share": "score",
        "random_variance_share": "random",
        "permuted_variance_share": "permuted",
    }
    columns = [
        Column(key, heading, form=lambda share: f"{number(100 * share, 2)}%", spread=f"{key}_sd")
        for key, heading in keys.items()
    ]
    note = "The share of the vectors' variance that lies along each direction."
    return replace(ablations(results), columns=[MODEL, *columns], note=note)


def _by_split(each: RepresentationResult) -> Iterator[Row]:
    columns: dict[str, np.ndarray] = {}
    for key, scores in each.score_probes.items():
        columns |= {f"{key}_r2": scores.r2_by_split, f"{key}_mse": scores.mse_by_split}
    for key, tiers in each.tier_probes.items():
        columns |= {f"{key}_accuracy": tiers.accuracy_by_split, f"{key}_f1": tiers.f1_by_split}
    columns |= {"ridge_alpha": each.ridge.alpha_by_split, "logistic_c": each.logistic.c_by_split}
    for split in range(len(each.ridge.r2_by_split)):
        yield {"split": split} | {key: values[split] for key, values in columns.items()}


def _confusions(each: RepresentationResult, tiers: list[str]) -> Iterator[Row]:
    for key, probe in each.tier_probes.items():
        for (true, predicted), count in np.ndenumerate(probe.confusion):
            yield {
                "probe": key,
                "true_tier": tiers[true],
                "predicted_tier": tiers[predicted],
                "count": count,
            }


def _nulls(each: RepresentationResult) -> Iterator[Row]:
    nulls = {"ridge_r2": each.permutation.score_null, "logistic_f1": each.permutation.tier_null}
    for statistic, values in nulls.items():
        for draw, value in enumerate(values):
            yield {"statistic": statistic, "draw": draw, "value": value}


def _layers(each: RepresentationResult) -> Iterator[Row]:
    if each.reading and each.reading.layer_sweep:
        yield from map(vars, each.reading.layer_sweep.layers)


def _doses(each: RepresentationResult) -> Iterator[Row]:
    if each.steering is None:
        return
    curve = each.steering.curve
    for n, dose in enumerate(curve.doses):
        yield {
            "direction": "probe",
            "dose": dose,
            "response": curve.response[n],
            "loss_rise": curve.loss_rise[n],
            "response_error": curve.response_error[n],
        }
    for (n, end), response in np.ndenumerate(curve.random_response):
        yield {
            "direction": f"random {n + 1}",
            "dose": curve.doses[[0, -1]][end],
            "response": response,
            "loss_rise": curve.random_loss_rise[n, end],
        }
