"""The steps that bring a spectrum run's results, and its saved probes, up to date."""

from typing import Any

from belief_lab.runs.migrations.claims import Stored, as_claim

LEVEL = 0.05
"""Formats 1 and 2 reported a finding up to this p."""


def migrated_probe(arrays: dict[str, Any]) -> dict[str, Any]:
    """A centred run of format 2 kept its probe under `centred_` names, beside one never scored."""
    prefix = "centred_"
    real = {name.removeprefix(prefix): arrays[name] for name in arrays if name.startswith(prefix)}
    return {name: arrays[name] for name in arrays if not name.startswith(prefix)} | real


def _to_format_2(results: Stored) -> None:
    """The first release fixed its penalties, and added no centring, start token or prompt."""
    probes, splits = results["protocol"]["probes"], results["protocol"]["splits"]["count"]
    alpha, c, probes["centre"] = probes["alpha"], probes["c"], False
    results["data"]["grouped"] = any("group from" in note for note in results["data"]["notes"])
    results["comparisons"] = []
    for name, found in results["representations"].items():
        found["ridge"] |= {"alpha": alpha, "alpha_by_split": [alpha] * splits}
        found["logistic"] |= {"c": c, "c_by_split": [c] * splits}
        untested = dict.fromkeys(("p", "agreement", "floor"))
        found["tier_order"] = untested | {"reason": "this run's release had no test of order"}
        found |= {"transfer": [], "steering": None}
        if name == "tfidf":
            found["terms"] = "scikit-learn"
        if "model" in found:
            start_token = False if found["site"] else None
            found |= {"start_token": start_token, "prompt": None, "chat": False}
        for layer in found.get("layer_sweep", {}).get("layers", []):
            layer["alpha"] = alpha
        if gains := found.get("gain_over_tfidf"):
            gain = gains["ridge_r2"]
            difference = {"difference": gain["mean"], "interval": [gain["low"], gain["high"]]}
            results["comparisons"].append({"a": name, "b": "tfidf"} | difference)


def _to_format_3(results: Stored) -> None:
    probes = results["protocol"]["probes"]
    if probes["centre"] is None:  # a number for alpha then turned centring off
        probes["centre"] = probes["alpha"] == "auto"
    results["data"] |= {"file": None, "groups": []}
    for found in results["representations"].values():
        found["claims"] = {name: as_claim(claim) for name, claim in _claims(found).items()}
        if found.get("site"):
            found["declared_start"] = True


def _claims(found: Stored) -> dict[str, Stored]:
    """Each keeps the verdict of the rule that its release had."""
    r2, test, order = found["ridge"]["r2"], found["permutation"], found["tier_order"]
    is_read = _passed(test["score_p"], test["floor"]) if r2 > 0 else False
    claims = {
        "decodable": {"effect": r2, "p": test["score_p"], "passed": is_read},
        "ordered": {
            "effect": order["agreement"],
            "p": order["p"],
            "passed": _passed(order["p"], order["floor"]),
            "reason": order["reason"],
        },
    }
    if order["p"] is not None and order["floor"] > LEVEL:
        claims["ordered"]["reason"] = "it has too few tiers"
    if gains := found.get("gain_over_tfidf"):
        gain = gains["ridge_r2"]
        claims["beyond_tfidf"] = _above_zero(gain["mean"], [gain["low"], gain["high"]])
    for number, other in enumerate(found["transfer"], 1):
        claims[f"transfers_{number}"] = _above_zero(other["r"], other["interval"])
    if steering := found["steering"]:
        claims["steers"] = _above_zero(steering["effect"], steering["interval"])
    return claims


def _passed(p: float | None, floor: float) -> bool | None:
    return None if p is None or floor > LEVEL else p <= LEVEL


def _above_zero(effect: float, interval: list[float] | None) -> Stored:
    return {"effect": effect, "interval": interval, "passed": interval and interval[0] > 0}


STEPS = {1: _to_format_2, 2: _to_format_3}
