"""What the tests of the tracking study share."""

import csv
import json

from tests import tiny_models

VOCABULARY = sorted(set(tiny_models.WORDS.split()))


def passed(results):
    return [claim["passed"] for claim in results["claims"].values()]


def stage(kind, folder, results, name):
    return kind.open(folder / "stages" / results["stages"][name]["path"])


def write_table(path, rows):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def write_records(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def random_texts(count, rng, length=10):
    return [" ".join(rng.choice(VOCABULARY, length)) for _ in range(count)]
