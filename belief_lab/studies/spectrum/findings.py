"""A spectrum run's findings in sentences, and as one row for each representation."""

from typing import Any

PROBES = {
    "ridge": ("r2", "mse"),
    "mlp_regressor": ("r2", "mse"),
    "logistic": ("accuracy", "f1"),
    "mlp_classifier": ("accuracy", "f1"),
}
LEVEL = 0.05


def headlines(results: dict[str, Any]) -> list[dict[str, Any]]:
    rows = []
    for name, found in results["representations"].items():
        row = {"representation": name}
        for probe, figures in PROBES.items():
            for key in (figure + suffix for figure in figures for suffix in ("", "_sd")):
                row[f"{probe}_{key}"] = found[probe].get(key)
        row |= {key: found["permutation"][key] for key in ("score_p", "tier_p")}
        row["ablated_ridge_r2"] = found["ablation"]["ridge_r2"]
        gain = found.get("gain_over_tfidf", {}).get("ridge_r2", {})
        row |= {f"ridge_gain_over_tfidf_{key}": gain.get(key) for key in ("mean", "low", "high")}
        rows.append(row)
    return rows


def summary(results: dict[str, Any]) -> list[str]:
    data = "model-written and model-labelled sentences" if results["data"]["bundled"] else "rows"
    lines = [
        f"{results['n_rows']:,} {data} in {len(results['tiers'])} tiers; figures are held-out means"
        f" over {results['protocol']['splits']['count']} splits."
    ]
    for name, found in results["representations"].items():
        lines.append(f"{name}: {' '.join(_sentences(found))}")
    return lines


def _sentences(found: dict[str, Any]) -> list[str]:
    r2, test = found["ridge"]["r2"], found["permutation"]
    lines: list[str] = [
        f"A linear probe reads the score with R² {r2:.2f} ({_evidence(test, 'score')}) and the"
        f" tier with F1 {found['logistic']['f1']:.2f} ({_evidence(test, 'tier')})."
    ]
    if r2 <= 0:
        return [*lines, "That R² is no better than guessing the mean."]
    if gain := found.get("gain_over_tfidf", {}).get("ridge_r2"):
        verdict = "above" if gain["low"] > 0 else "below" if gain["high"] < 0 else "not clear of"
        lines.append(
            f"Its R² is {verdict} TF-IDF's ({gain['mean']:+.2f}, 95% interval {gain['low']:+.2f}"
            f" to {gain['high']:+.2f})."
        )
    ablation = found["ablation"]
    lines.append(
        f"Removing the score's direction, {ablation['variance_share']:.1%} of the variance, leaves"
        f" R² {ablation['ridge_r2']:.2f}; removing a random one leaves {ablation['random_r2']:.2f}."
    )
    return lines


def _evidence(test: dict[str, Any], target: str) -> str:
    p = test[f"{target}_p"]
    if p is None:
        return f"not tested: {test[f'{target}_reason']}"
    if p <= test["floor"]:
        return f"p = {p:.2g}, the least that {len(test[f'{target}_null'])} shuffles allow"
    return f"p = {p:.2g}" + (", which shuffled labels can match" if p > LEVEL else "")
