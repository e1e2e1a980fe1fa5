"""Measures fovea-predict's cut-outs: the error at their edges, or the time and memory for a 12-megapixel JPEG.

    python bench/cutouts.py edges build/bin PHOTOS MASKS [--every N] [--band PIXELS] [fovea-predict's flags]
    python bench/cutouts.py time build/bin PHOTO [fovea-predict's flags]

`edges` gives the mean absolute error of alpha near the true edge and over the whole photo, for the cut-out and for the
map. A mask has its photo's stem, perhaps followed by `_mask`. `time` enlarges the photo to 12 megapixels and adds a
camera's noise, so that the files are as costly to decode and encode as a phone's; it runs on two cores.

Needs `pip install numpy pillow scipy`.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

RUNS = 7


def near_edge(truth: np.ndarray, band: int) -> np.ndarray:
    """The pixels within `band` of a pixel on the other side of the edge."""
    return ndimage.distance_transform_edt(truth) + ndimage.distance_transform_edt(~truth) <= band


def measure_edges(args: argparse.Namespace, predict: list[str], scratch: Path) -> None:
    photos = sorted(args.photos.iterdir())[:: args.every]
    masks = {path.stem.removesuffix("_mask"): path for path in args.masks.iterdir()}
    for kind, flags in ("maps", []), ("cutouts", ["--cutout"]):
        command = [*predict, *map(str, photos), *flags, "--out", str(scratch / kind)]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    errors: dict[str, list[tuple[float, float]]] = {}
    for photo in photos:
        truth = np.asarray(Image.open(masks[photo.stem]).convert("L")) > 128
        if truth.all() or not truth.any():
            continue
        band = near_edge(truth, args.band)
        saliency = np.asarray(Image.open(scratch / "maps" / f"{photo.stem}.png")) / 255
        cutout = np.asarray(Image.open(scratch / "cutouts" / f"{photo.stem}.png").getchannel("A")) / 255
        for name, alpha in ("map", saliency), ("map cut at 0.5", 1.0 * (saliency > 0.5)), ("cut-out", cutout):
            error = np.abs(alpha - truth)
            errors.setdefault(name, []).append((error[band].mean(), error.mean()))
    print(f"Mean absolute error of alpha, on {len(errors['map'])} photos")
    for name, rows in errors.items():
        edge, whole = np.mean(rows, axis=0)
        print(f"{name:16}{edge:.4f} within {args.band} pixels of the edge, {whole:.4f} over the photo")


def write_enlarged(source: Path, target: Path) -> None:
    photo = Image.open(source).convert("RGB")
    size = (4000, 3000) if photo.width >= photo.height else (3000, 4000)
    pixels = np.asarray(photo.resize(size, Image.Resampling.BICUBIC))
    noise = np.random.default_rng(0).integers(-6, 7, pixels.shape, dtype=np.int16)
    Image.fromarray(np.clip(pixels + noise, 0, 255).astype(np.uint8)).save(target, quality=92)


def measure_time(args: argparse.Namespace, predict: list[str], scratch: Path) -> None:
    # In another process, since a child's peak memory starts from its parent's.
    with ProcessPoolExecutor(1) as pool:
        pool.submit(write_enlarged, args.photo, scratch / "photo.jpg").result()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    seconds, peaks = [], []
    for run in range(RUNS + 1):
        command = [*predict, str(scratch / "photo.jpg"), "--cutout", "--out", str(scratch / f"{run}.png")]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        seconds.append(time.perf_counter() - start)
        peaks.append(usage.ru_maxrss / 1024)
        if status != 0:
            sys.exit("fovea-predict failed")
    del seconds[0]  # It may have fetched the model's backbone, or read it from the disk.
    print(f"Median of {RUNS} runs: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to {max(seconds):.2f})")
    print(f"Peak memory: {max(peaks):.0f} MiB")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    jobs = parser.add_subparsers(dest="job", required=True)
    edges, timing = jobs.add_parser("edges", allow_abbrev=False), jobs.add_parser("time", allow_abbrev=False)
    for job in edges, timing:
        job.add_argument("programs", type=Path)
    edges.add_argument("photos", type=Path)
    edges.add_argument("masks", type=Path)
    edges.add_argument("--every", type=int, default=1, help="take only every Nth photo")
    edges.add_argument("--band", type=int, default=16, help="how many pixels from the edge count as near it")
    timing.add_argument("photo", type=Path)
    args, flags = parser.parse_known_args()
    measure = measure_edges if args.job == "edges" else measure_time
    with tempfile.TemporaryDirectory() as scratch:
        measure(args, [str(args.programs / "fovea-predict"), "--quiet", *flags], Path(scratch))
    return 0


if __name__ == "__main__":
    sys.exit(main())
