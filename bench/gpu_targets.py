"""Holds Fovea's executables to their targets on a GPU. bench/gpu.sh calls this, and says what each check needs.

A check prints a Markdown table, a row at a time, and exits 1 if a row misses its target or a command fails.
"""

from __future__ import annotations

import argparse
import csv
import itertools
import json
import math
import os
import random
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

Row = tuple[dict[str, str], bool | None]  # its cells by heading, and whether it meets its target, if that is known
DUTS_TR_PAIRS, DUTS_TE_PAIRS = 10553, 5019
PAPER_BATCH = {"pasnet": 6, "paanet": 8}
SPEED_UP = 3  # the least that each timed job must gain over PyTorch's best mode


@dataclass(frozen=True)
class Output:
    """The lines that a command printed, each with the seconds since its start."""

    lines: list[tuple[float, str]]
    seconds: float
    core_seconds: float

    def figures(self) -> dict[str, float]:
        return last_json([line for _, line in self.lines])


def last_json(lines: list[str]) -> dict[str, float]:
    return next((json.loads(line) for line in reversed(lines) if line.startswith('{"')), {})


@dataclass(frozen=True)
class Bench:
    bin: Path
    logs: Path
    training: Path
    photos: Path
    scratch: Path

    def run(self, name: str, program: str, flags: str, *paths: str | Path) -> Output:
        """In bfloat16, unless the flags say otherwise."""
        log = self.logs / f"{re.sub(r'[^a-z0-9]+', '-', name)}.log"
        command = [self.bin / f"fovea-{program}", *f"--device cuda --precision bf16 {flags}".split(), *paths]
        lines, start, before = [], time.perf_counter(), os.times()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
            assert process.stdout is not None
            with log.open("w", buffering=1) as file:
                for line in process.stdout:
                    lines.append((time.perf_counter() - start, line))
                    file.write(line)
        if process.returncode != 0:
            sys.exit("".join(line for _, line in lines[-10:]) + f"FAILED: {log}")
        return Output(lines, time.perf_counter() - start, sum(os.times()[2:4]) - sum(before[2:4]))

    def linked(self, source: Path, count: int) -> Path:
        """A set of `count` pairs: a seeded sample of a larger one, or a smaller one repeated."""
        photos = sorted(source.resolve().glob("*-Image/*.jpg"))
        masks = {mask.stem: mask for mask in source.resolve().glob("*-Mask/*.png")}
        if not photos:
            sys.exit(f"{source} is not laid out as DUTS is; see the top of bench/gpu.sh")
        if len(photos) > count:
            photos = sorted(random.Random(0).sample(photos, count))
        folder = Path(tempfile.mkdtemp(dir=self.scratch))
        for kind in ("images", "masks"):
            (folder / kind).mkdir()
        for n, photo in zip(range(count), itertools.cycle(photos)):
            (folder / "images" / f"{n:05}.jpg").symlink_to(photo)
            (folder / "masks" / f"{n:05}.png").symlink_to(masks[photo.stem])
        return folder

    def train(self, name: str, flags: str, *paths: str | Path) -> tuple[Output, Path]:
        run = Path(tempfile.mkdtemp(dir=self.scratch))
        output = self.run(name, "train", f"--backbone-weights none {flags}", "--out", run, *paths)
        (run / "resume.safetensors").unlink()
        return output, run


def speed(bench: Bench) -> Iterator[Row]:
    """From the logs of the `fovea` and `peer` stages. Without the peer's, only a miss can be told."""

    def figure(log: str, key: str) -> float:
        path = bench.logs / f"{log}.log"
        return last_json(path.read_text().splitlines() if path.exists() else []).get(key, float("nan"))

    sides = [re.fullmatch(r"fovea-(.*)-cold|peer-(.*)", log.stem) for log in bench.logs.glob("*.log")]
    for job in sorted({side[1] or side[2] for side in sides if side}):
        ms, mib, warm = (figure(f"fovea-{job}-warm", key) for key in ("ms", "peak_mib", "startup_s"))
        peer_ms, peer_mib = (figure(f"peer-{job}", key) for key in ("ms", "peak_mib"))
        cold = figure(f"fovea-{job}-cold", "startup_s")
        numbers = {"Fovea, ms": ms, "PyTorch, ms": peer_ms, "Speed-up": round(peer_ms / ms, 2), "Fovea, MiB": mib}
        numbers |= {"PyTorch, MiB": peer_mib, "Cold start, s": cold, "Warm start, s": warm}
        cells = {heading: f"{number:g}".replace("nan", "-") for heading, number in numbers.items()}
        beats_peer = None if math.isnan(peer_ms) else SPEED_UP * ms <= peer_ms and mib <= peer_mib
        is_met = cold <= 20 and warm <= 3 and beats_peer
        yield {"Job": job.replace("-", " ")} | cells, is_met


def sustained(bench: Bench) -> Iterator[Row]:
    """Epochs of DUTS-TR's size, each from one's end to the next's, so with its checkpoint. The median counts."""
    data = bench.linked(bench.training, DUTS_TR_PAIRS)
    for model, batch in PAPER_BATCH.items():
        ms = bench.run(f"sustained {model} bench", "bench", f"--model {model} --job train").figures()["ms"]
        output, _ = bench.train(f"sustained {model}", f"--model {model} --epochs 4", "--data", data)
        ends = [at for at, line in output.lines if line.startswith("Epoch ")]
        epochs = [end - start for start, end in itertools.pairwise(ends)]
        share = DUTS_TR_PAIRS // batch * ms / 1000 / statistics.median(epochs)
        cells = {"Network": model, "fovea-bench, ms": f"{ms:.2f}"}
        cells |= {"Start and epoch 1, s": f"{ends[0]:.1f}", "Later epochs, s": ", ".join(f"{s:.1f}" for s in epochs)}
        yield cells | {"Share of fovea-bench's rate": f"{share:.1%}"}, share >= 0.9


def photos(bench: Bench) -> Iterator[Row]:
    """Whole processes on a folder of DUTS-TE's size. Each runs twice, and the second, with a warm cache, counts."""
    few, data = bench.linked(bench.training, 600), bench.linked(bench.photos, DUTS_TE_PAIRS)
    for model in PAPER_BATCH:
        # Briefly trained, since the maps of random weights cost the encoder something else.
        _, run = bench.train(f"photos {model} train", f"--model {model} --no-freeze --steps 100", "--data", few)
        inputs: dict[str, list[str | Path]] = {"predict": [data / "images", "--out", run], "eval": ["--data", data]}
        for program, paths in inputs.items():
            first, second = (
                bench.run(f"photos {model} {program}", program, "", *paths, "--weights", run) for _ in "12"
            )
            rate = DUTS_TE_PAIRS / second.seconds
            cells = {"Network": model, "Program": f"fovea-{program}", "First run, s": f"{first.seconds:.1f}"}
            cells |= {"Second, s": f"{second.seconds:.1f}", "Photos a second": f"{rate:.0f}"}
            yield cells | {"Core ms a photo": f"{1000 * second.core_seconds / DUTS_TE_PAIRS:.1f}"}, rate >= 1000


def general(bench: Bench, job: str) -> Iterator[Row]:
    """A case is over a cliff if it takes 1.5 times the paper's network's time, both in all and per multiply-add."""
    changes = ["--backbone resnet50", "--size 352", "--size 512", "--batch 1", "--batch 13"]
    for model, cases in {
        "pasnet": ["--backbone pvt_v2_b0", "--backbone pvt_v2_b4", *changes],
        "paanet": changes,
    }.items():
        usual = f"--model {model} --job {job} --batch {PAPER_BATCH[model] if job == 'train' else 32} --profile"
        costs = []
        for case in ["", *cases]:
            output = bench.run(f"general {job} {model} {case or 'paper'}", "bench", f"{usual} {case}")
            profile = [re.split(r"\s{2,}", line.strip()) for _, line in output.lines]
            at = next(n for n, cells in enumerate(profile) if cells[0] == "kernel")
            whole, slowest = (dict(zip(profile[at], cells, strict=False)) for cells in profile[at + 1 : at + 3])
            ms, giga = output.figures()["ms"], float(whole["M multiply-adds"]) / 1000
            costs.append((ms, ms / giga))
            in_all, each = (own / paper for own, paper in zip(costs[-1], costs[0], strict=True))
            cells = {"Case": f"{model} {case}".strip(), "ms": f"{ms:.2f}", "G multiply-adds": f"{giga:.0f}"}
            cells |= {"us for each G": f"{1000 * ms / giga:.1f}", "Against the paper's": f"{each:.2f}"}
            cells["Slowest kernel"] = f"{float(slowest['ms']) / float(whole['ms']):.0%} in {slowest['kernel']}"
            yield cells, min(in_all, each) < 1.5


def precision(bench: Bench) -> Iterator[Row]:
    """The small recipes of docs/networks.md, from random weights. The means of three seeds may differ by 0.01."""
    sets: list[str | Path] = ["--data", bench.linked(bench.training, 1200), "--test", bench.linked(bench.photos, 300)]
    recipe = "--size 128 --batch 6 --epochs 10 --lr 5e-4 --lr-step 8 --test-every 0"
    paanet = "paanet --backbone resnet18 --no-freeze"

    def s_measure(network: str, kind: str, seed: int) -> float:
        flags = f"--model {network} {recipe} --precision {kind} --seed {seed}"
        _, run = bench.train(f"precision {network} {kind} {seed}", flags, *sets)
        return float(list(csv.DictReader((run / "scores.csv").read_text().splitlines()))[-1]["sm"])

    for network in ["pasnet --backbone pvt_v2_b0", paanet, f"{paanet} --order 1"]:
        scores = {kind: [s_measure(network, kind, seed) for seed in range(3)] for kind in ("fp32", "bf16")}
        cells = {f"Sm, {k}": f"{statistics.mean(s):.4f} ({min(s):.4f} to {max(s):.4f})" for k, s in scores.items()}
        difference = statistics.mean(scores["bf16"]) - statistics.mean(scores["fp32"])
        yield {"Network": network} | cells | {"Difference": f"{difference:+.4f}"}, abs(difference) <= 0.01


CHECKS: dict[str, Callable[[Bench], Iterator[Row]]] = {
    "table": speed,
    "sustained": sustained,
    "photos": photos,
    "general-train": lambda bench: general(bench, "train"),
    "general-infer": lambda bench: general(bench, "infer"),
    "precision": precision,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("check", choices=CHECKS)
    for folder in ("bin", "logs", "training", "photos"):
        parser.add_argument(folder, type=Path)
    args = parser.parse_args()
    verdicts: list[bool | None] = []
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("FAILED: out of time"))  # so that the scratch folder is removed
    with tempfile.TemporaryDirectory() as scratch:
        for cells, is_met in CHECKS[args.check](Bench(args.bin, args.logs, args.training, args.photos, Path(scratch))):
            cells["Target"] = {True: "met", False: "MISSED", None: "not known"}[is_met]
            if not verdicts:
                print("|", " | ".join(cells), "|\n" + "|---" * len(cells) + "|")
            print("|", " | ".join(cells.values()), "|", flush=True)
            verdicts.append(is_met)
    return int(not verdicts or False in verdicts)


if __name__ == "__main__":
    sys.exit(main())
