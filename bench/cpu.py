"""Prints Fovea's time and peak memory on the CPU beside OpenVINO's, ONNX Runtime's and PyTorch's.

    python bench/cpu.py build/bin [--sets infer other train dinov2-infer dinov2-train]

Every figure comes from a process of its own, and memory is that process's peak resident size. The ratio is against
OpenVINO in inference and PyTorch in training; those two and Fovea take turns for `--rounds` rounds, and the fastest
round's median counts. Exits 1 if a ratio misses its target, or if training takes more memory than PyTorch's.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

TWIN = [sys.executable, str(Path(__file__).parent / "twin" / "time_cpu.py")]


@dataclass(frozen=True)
class Case:
    network: str
    backbone: str
    job: str
    batch: int
    size: int

    @property
    def target(self) -> float:
        return 1.5 if self.job == "infer" else 2

    def flags(self) -> list[str]:
        repeats = 25 if self.job == "infer" else 3
        return f"--backbone {self.backbone} --batch {self.batch} --size {self.size} --repeats {repeats}".split()


PASNET, PAANET = ("pasnet", "pvt_v2_b2"), ("paanet", "resnext101_32x8d")
PASNET_DINOV2, PAANET_DINOV2 = ("pasnet", "dinov2_small"), ("paanet", "dinov2_small")
SETS = {
    "infer": [Case(*PASNET, "infer", 1, 256), Case(*PAANET, "infer", 1, 256)],
    "other": [
        Case(*PASNET, "infer", 1, 416),
        Case(*PAANET, "infer", 1, 416),
        Case("pasnet", "pvt_v2_b0", "infer", 1, 256),
        Case("paanet", "resnet50", "infer", 1, 256),
    ],
    "train": [Case(*PASNET, "train", 6, 256), Case(*PAANET, "train", 8, 256)],
    "dinov2-infer": [Case(*PASNET_DINOV2, "infer", 1, 448), Case(*PAANET_DINOV2, "infer", 1, 448)],
    "dinov2-train": [Case(*PASNET_DINOV2, "train", 6, 448), Case(*PAANET_DINOV2, "train", 8, 448)],
}


def measure(command: list[str]) -> tuple[float, int] | None:
    """Milliseconds and MiB, or nothing if the engine cannot do the job."""
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True) as process:
            assert process.stdout is not None
            lines = process.stdout.readlines()
            _, status, usage = os.wait4(process.pid, 0)
        if status != 0:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
    return (json.loads(lines[-1])["ms"], usage.ru_maxrss >> 10) if lines else None


def compare(case: Case, args: argparse.Namespace, onnx: Path) -> bool:
    twin = [*TWIN, case.network, case.job, *case.flags(), "--onnx", str(onnx)]
    fovea = [str(args.bin / "fovea-bench"), "--device", "cpu", "--model", case.network, "--job", case.job]
    peer = "openvino" if case.job == "infer" else "torch"
    if case.job == "infer":
        subprocess.run([*twin, "--export-only"], check=True, capture_output=True)
    all_met = True
    for precision in args.precisions:
        commands = {"fovea": [*fovea, *case.flags(), "--precision", precision]}
        for engine in ("openvino", "onnxruntime", "torch"):
            commands[engine] = [*twin, "--engines", engine, "--precisions", precision]
        best: dict[str, tuple[float, int]] = {}
        for engine in [*commands, *["fovea", peer] * (args.rounds - 1)]:
            if figures := measure(commands[engine]):
                best[engine] = min(figures, best.get(engine, figures))
        ratio = best[peer][0] / best["fovea"][0]
        is_met = ratio >= case.target and (case.job == "infer" or best["fovea"][1] <= best[peer][1])
        all_met &= is_met
        cells = [f"{case.network}, {case.backbone}", f"{case.job}, {case.batch} x {case.size}", precision]
        cells += ["{:.1f} ({})".format(*best[engine]) if engine in best else "" for engine in commands]
        print(
            "|", " | ".join([*cells, f"{ratio:.2f}", f"{case.target:g}{'' if is_met else ', missed'}"]), "|", flush=True
        )
    return all_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("bin", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--precisions", nargs="+", choices=["fp32", "bf16"], default=["fp32", "bf16"])
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    print("| Network | Job | Type | Fovea, ms (MiB) | OpenVINO | ONNX Runtime | PyTorch | Ratio | Target |")
    print("|---|---|---|---|---|---|---|---|---|")
    all_met = True
    for case in (case for name in args.sets for case in SETS[name]):
        with tempfile.TemporaryDirectory() as scratch:
            all_met &= compare(case, args, Path(scratch) / "model.onnx")
    return int(not all_met)


if __name__ == "__main__":
    sys.exit(main())
