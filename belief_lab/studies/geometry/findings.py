"""A geometry run's findings in plain sentences, and as a row of a comparison table."""

from typing import Any

from belief_lab.studies.geometry.methods import METHODS

Results = dict[str, Any]
TITLES = {name: method.title for name, method in METHODS.items()}


def families(results: Results) -> tuple[list[Results], list[Results]]:
    """The tested candidates, and the tested nulls."""
    entries = results["candidates"]
    return [e for e in entries if not e["is_null"]], [e for e in entries if e["is_null"]]


def title(results: Results) -> str:
    subject = results["subject"]
    studied = {"process": "a toy transformer", "arrays": "a given cluster"}
    what = "Confirmation" if "confirms" in results else "Belief geometry"
    return f"{what} in {studied.get(subject['kind']) or subject['name']}"


def summary(results: Results) -> list[str]:
    real, nulls = families(results)
    lines = _one(real[0]) if results["subject"]["kind"] == "arrays" else _many(real, nulls)
    if "confirms" in results:
        lines.append(f"The candidates come frozen from {results['confirms']}; the data is new.")
    if model := results.get("model"):
        lines.append(
            f"The transformer is within {model['kl_to_optimal']:.3f} nats of the best possible"
            f" predictor, with top-1 {model['top1']:.2%} of a possible {model['optimal_top1']:.2%}."
        )
    if recovery := results.get("recovery"):
        lines.append(_recovery(recovery))
    if results["subject"].get("sampled"):
        lines.append("No corpus was given, so the text was sampled from the model itself.")
    return lines


def headlines(results: Results) -> list[dict[str, Any]]:
    real, nulls = families(results)
    row: dict[str, Any] = {}
    for name, entries in (("candidates", real), ("nulls", nulls)):
        row |= {
            name: len(entries),
            f"{name} passing the published test": _published(entries),
            f"{name} belief-like": _belief_like(entries),
        }
    found = [f"{_name(e)} K={e['n_vertices']}" for e in real if e["belief_like"]]
    row["found"] = "; ".join(found) or "none"
    if sae := results.get("sae"):
        row |= {"SAE variance explained": sae["variance_explained"], "SAE L0": sae["l0"]}
    for method, name in TITLES.items():
        if scored := results.get("recovery", {}).get(method):
            row[f"recovery R², {name}"] = scored["mean_r2"]
    return [row]


def _one(entry: Results) -> list[str]:
    answer = {True: "is belief-like", False: "is not belief-like", None: "has no verdict"}
    test = {True: "passes", False: "does not pass", None: "has too few rows or targets for"}
    return [
        f"The cluster, fitted with {entry['n_vertices']} vertices, {answer[entry['belief_like']]}.",
        entry["reason"],
        f"It {test[entry['published']['passed']]} the published barycentric test, which also"
        " passes many shapes that are not mixtures.",
    ]


def _many(real: list[Results], nulls: list[Results]) -> list[str]:
    found = [f"{_name(e)} with {e['n_vertices']} vertices" for e in real if e["belief_like"]]
    if found:
        lines = [f"Belief-like, of {len(real)} tested candidates: {'; '.join(found)}."]
    else:
        lines = [f"None of the {len(real)} tested candidates was shown to be belief-like."]
    if undecided := sum(entry["belief_like"] is None for entry in real):
        lines.append(f"{undecided} of them had too little data for a verdict.")
    if nulls:
        lines.append(f"Of {len(nulls)} matched nulls, {_belief_like(nulls)} came out belief-like.")
    passes = [
        f"{_published(entries)} of {ran} {name}"
        for name, entries in (("candidates", real), ("nulls", nulls))
        if (ran := sum(entry["published"]["passed"] is not None for entry in entries))
    ]
    if not passes:
        return [*lines, "The published barycentric test has too few rows or targets to run."]
    return [
        *lines,
        f"The published barycentric test passes {' and '.join(passes)}; it also passes many shapes"
        " that are not mixtures.",
    ]


def _recovery(recovery: Results) -> str:
    scores = [
        f"{recovery[method]['mean_r2']:.2f} by {name}"
        for method, name in TITLES.items()
        if recovery.get(method)
    ]
    baselines = recovery["baselines"]
    return (
        f"The true beliefs are recovered with held-out R² {' and '.join(scores)}; the current token"
        f" alone gives {baselines['current_token']:.2f} and the whole residual stream"
        f" {baselines['full_residual']:.2f}."
    )


def _name(entry: Results) -> str:
    truth = entry.get("truth")
    return entry["id"] + (f" (R² {truth['r2']:.2f} for {truth['component']})" if truth else "")


def _published(entries: list[Results]) -> int:
    return sum(bool(entry["published"]["passed"]) for entry in entries)


def _belief_like(entries: list[Results]) -> int:
    return sum(bool(entry["belief_like"]) for entry in entries)
