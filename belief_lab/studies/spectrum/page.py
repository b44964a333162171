"""The spectrum report, from a run folder."""

from pathlib import Path, PurePath
from typing import Any

from belief_lab.report.page import number, render
from belief_lab.runs.store import read_json
from belief_lab.studies.spectrum import figures, leading
from belief_lab.studies.spectrum.findings import opening, summary


def page(folder: Path, results: dict[str, Any]) -> str:
    found = results["representations"]
    tables = {
        table.__name__.lstrip("_"): [
            {"Representation": name} | row for name, each in found.items() for row in table(each)
        ]
        for table in (_probes, _penalties, _gains, _order, _transfer, _ablation, _shares)
    }
    tables["comparisons"] = [
        {
            "Pair": f"{pair['a']} − {pair['b']}",
            "Difference in R²": pair["difference"],
            "95% interval": _ends(pair["interval"]),
        }
        for pair in results.get("comparisons", [])
    ]
    return render(
        "spectrum.html",
        __package__,
        title="Spectrum probing: can the rating be read?",
        folder=folder,
        results=results,
        opening=opening(results),
        rows=leading.HeldOut.read(folder, results),
        lead=leading,
        summary=summary(results),
        tables=tables,
        points=read_json(folder / "points.json"),
        draw=figures,
    )


def _mean(section: dict[str, Any], key: str, scale: float = 1, digits: int = 3) -> str:
    if section.get(key) is None:
        return number(None)
    mean, spread = (number(scale * section[k], digits) for k in (key, f"{key}_sd"))
    return f"{mean} ± {spread}"


def _ends(interval: list[float] | None) -> str:
    return " to ".join(map(number, interval)) if interval else number(None)


def _penalties(found: dict[str, Any]) -> list[dict[str, Any]]:
    if "alpha" not in found["ridge"]:
        return []
    return [
        {"Ridge α": f"{found['ridge']['alpha']:.3g}", "Logistic C": f"{found['logistic']['c']:.3g}"}
    ]


def _transfer(found: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "File": PurePath(entry["file"]).name,
            "Rows": entry["n_rows"],
            "r": entry["r"],
            "95% interval": _ends(entry["interval"]),
            "R²": entry["r2"],
        }
        for entry in found.get("transfer", [])
    ]


def _probes(found: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "Probe": label,
            "Score R²": _mean(found[score], "r2"),
            "Score MSE": _mean(found[score], "mse"),
            "Tier accuracy": _mean(found[tier], "accuracy"),
            "Tier F1": _mean(found[tier], "f1"),
            "Score p": _p(found["permutation"]["score_p"] if label == "linear" else None),
            "Tier p": _p(found["permutation"]["tier_p"] if label == "linear" else None),
        }
        for label, score, tier in (
            ("linear", "ridge", "logistic"),
            ("MLP", "mlp_regressor", "mlp_classifier"),
        )
        if found[score]["r2"] is not None
    ]


def _p(value: float | None) -> str:
    return number(None) if value is None else f"{value:.3g}"


def _gains(found: dict[str, Any]) -> list[dict[str, Any]]:
    names = {
        "ridge_r2": "Ridge R²",
        "logistic_f1": "Logistic F1",
        "mlp_regressor_r2": "MLP R²",
        "mlp_classifier_f1": "MLP F1",
    }
    row = {
        names[key]: f"{number(gain['mean'])} ({number(gain['low'])} to {number(gain['high'])})"
        for key, gain in found.get("gain_over_tfidf", {}).items()
    }
    return [row] if row else []


def _order(found: dict[str, Any]) -> list[dict[str, Any]]:
    return [
        {
            "Probe": label,
            "Order p": _p(found.get("tier_order", {}).get("p") if label == "linear" else None),
            "Mean distance of errors": locality["mean_distance"],
            "Distance by chance": locality["chance_distance"],
            "Share that are adjacent": locality["adjacent_share"],
            "Share by chance": locality["chance_adjacent_share"],
        }
        for label, locality in (("linear", found["locality"]), ("MLP", found["mlp_locality"]))
        if locality
    ]


def _ablation(found: dict[str, Any]) -> list[dict[str, Any]]:
    ablation, leace = found["ablation"], found["leace"]
    return [
        {
            "Ridge: score": _mean(ablation, "ridge_r2"),
            "Ridge: random": _mean(ablation, "random_r2"),
            "Ridge: permuted": _mean(ablation, "permuted_r2"),
            "Ridge: LEACE": _mean(leace, "ridge_r2"),
            "MLP: score": _mean(ablation, "mlp_r2"),
            "MLP: LEACE": _mean(leace, "mlp_r2"),
        }
    ]


def _shares(found: dict[str, Any]) -> list[dict[str, Any]]:
    prefixes = {"score": "", "random": "random_", "permuted": "permuted_"}
    return [
        {
            f"% of variance: {label}": _mean(found["ablation"], f"{prefix}variance_share", 100, 2)
            for label, prefix in prefixes.items()
        }
    ]
