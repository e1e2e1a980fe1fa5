"""Scores a folder of maps with fovea-eval and with PySODMetrics, each on one core, and compares scores and times.

    python bench/metrics.py build/bin MAPS MASKS

Needs `pip install pysodmetrics pillow`. Times are processor times and include reading the files; Fovea's also
includes starting the program, while Python's leaves out its start and its imports.
"""

from __future__ import annotations

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import py_sod_metrics
from PIL import Image

TOLERANCE = 1e-5


def score_with_fovea(programs: Path, maps: Path, masks: Path) -> tuple[dict[str, float], float]:
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch) / "results.json"
        flags = ["--maps", str(maps), "--masks", str(masks), "--threads", "1", "--json", str(results)]
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run([str(programs / "fovea-eval"), *flags], check=True, stdout=subprocess.DEVNULL)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return json.loads(results.read_text())["results"][0], seconds


def score_with_peer(maps: Path, masks: Path) -> tuple[dict[str, float], float]:
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):  # Fmeasure warns of its successor.
        measures = [
            py_sod_metrics.MAE(),
            py_sod_metrics.Smeasure(),
            py_sod_metrics.Fmeasure(),
            py_sod_metrics.Emeasure(),
            py_sod_metrics.WeightedFmeasure(),
        ]
    map_files = {path.stem: path for path in maps.iterdir()}
    for path in sorted(masks.glob("*.png")):
        mask = Image.open(path).convert("L")
        prediction = Image.open(map_files[path.stem]).convert("L").resize(mask.size, Image.Resampling.BILINEAR)
        pixels = np.asarray(prediction), np.asarray(mask)
        for measure in measures:
            measure.step(*pixels)
    results = {key: value for measure in measures for key, value in measure.get_results().items()}
    precision, recall = results["pr"]["p"], results["pr"]["r"]
    scores = {"mae": results["mae"], "sm": results["sm"], "weighted_f": results["wfm"]}
    scores["max_f_of_means"] = (1.3 * precision * recall / (0.3 * precision + recall + 1e-300)).max()
    for letter in "fe":
        curve, adaptive = results[f"{letter}m"]["curve"], results[f"{letter}m"]["adp"]
        scores |= {f"max_{letter}": curve.max(), f"mean_{letter}": curve.mean(), f"adaptive_{letter}": adaptive}
    return scores, time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name in ("bin", "maps", "masks"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    ours, our_seconds = score_with_fovea(args.bin, args.maps, args.masks)
    theirs, their_seconds = score_with_peer(args.maps, args.masks)
    print(f"{'':16}{'Fovea':>12}{'PySODMetrics':>14}{'difference':>12}")
    for key, value in theirs.items():
        print(f"{key:16}{ours[key]:12.6f}{value:14.6f}{abs(ours[key] - value):12.1e}")
    print(f"{'seconds':16}{our_seconds:12.3f}{their_seconds:14.3f}{their_seconds / our_seconds:11.1f}x")
    if not all(abs(ours[key] - value) <= TOLERANCE for key, value in theirs.items()):
        sys.exit(f"a score differs by more than {TOLERANCE}")


if __name__ == "__main__":
    main()
