"""Times the library beside eager PyTorch on the CPU: small ops, indexing ops and whole training steps.

    cmake --build build --target bench_library && python bench/library.py build/bench/bench_library

Exits 1 if PyTorch is the faster at any, or if the step of an example is not twice as fast as PyTorch's.
"""

from __future__ import annotations

import argparse
import statistics
import subprocess
import sys
import time
import timeit
from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

clock = time.perf_counter


def microseconds(call: Callable[[], object], calls: int) -> float:
    return statistics.median(timeit.repeat(call, timer=clock, number=calls, repeat=10)[1:]) / calls * 1e6


def training_step(network: nn.Module, x: Tensor, labels: Tensor | None = None, calls: int = 30) -> float:
    target = torch.randn_like(network(x))
    adam = torch.optim.Adam(network.parameters(), 1e-4, fused=True)

    def step() -> float:
        adam.zero_grad()
        loss = F.mse_loss(network(x), target) if labels is None else F.cross_entropy(network(x), labels)
        loss.backward()
        adam.step()
        return loss.item()

    return microseconds(step, calls)


def op_times(name: str, forward_calls: int, inputs: list[Tensor], op: Callable[[], Tensor]) -> dict[str, float]:
    forward = microseconds(op, forward_calls)
    for x in inputs:
        x.requires_grad_()
    incoming = torch.randn_like(op())
    both = microseconds(lambda: torch.autograd.grad(op(), inputs, incoming), 1)
    return {f"{name}, forward": forward, f"{name}, forward and backward": both}


def indexing_times() -> dict[str, float]:
    table, tokens, logits = torch.randn(50257, 768), torch.randint(50257, (1024,)), torch.randn(1024, 50257)
    times = op_times("embedding", 100, [table], lambda: F.embedding(tokens, table))
    times |= op_times("cross_entropy", 1, [logits], lambda: F.cross_entropy(logits, tokens))

    def sampling_times(layout: torch.memory_format) -> dict[str, float]:
        image, grid = torch.randn(8, 64, 64, 64).to(memory_format=layout), 2 * torch.rand(8, 64, 64, 2) - 1
        return op_times("grid_sample", 10, [image, grid], lambda: F.grid_sample(image, grid, align_corners=False))

    layouts = [sampling_times(torch.contiguous_format), sampling_times(torch.channels_last)]
    return times | {name: min(layout[name] for layout in layouts) for name in layouts[0]}


class DeformConv2d(nn.Module):
    """As examples/deformable_conv.h composes it, for 32 channels of 32 x 32 pixels."""

    def __init__(self) -> None:
        super().__init__()
        self.offsets = nn.Conv2d(32, 18, 3, padding=1)
        self.mix = nn.Conv2d(32, 32, (1, 9), stride=(1, 9), bias=False)
        pixel, tap = torch.arange(32), torch.arange(9)
        columns, rows = pixel[:, None] + tap % 3, pixel[:, None, None] + tap // 3
        self.plain = torch.stack(torch.broadcast_tensors(columns, rows), -1) - 1.0

    def forward(self, x: Tensor) -> Tensor:
        pixels = self.offsets(x).permute(0, 2, 3, 1).unflatten(3, (9, 2)) + self.plain
        return self.mix(F.grid_sample(x, ((2 * pixels + 1) / 32 - 1).flatten(2, 3), align_corners=False))


def example_times() -> dict[str, float]:
    """Each in the faster of PyTorch's two layouts."""

    def fastest(network: nn.Module, x: Tensor, labels: Tensor | None, calls: int) -> float:
        layouts = (torch.contiguous_format, torch.channels_last)
        return min(training_step(network, x.to(memory_format=layout), labels, calls) for layout in layouts)

    blocks: list[nn.Module] = []
    for inputs, outputs in ((3, 16), (16, 32), (32, 64)):
        blocks += [nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)]
        blocks += [nn.ReLU(inplace=True), nn.MaxPool2d(2)]
    classifier = nn.Sequential(*blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Dropout(0.1), nn.Linear(64, 4))
    return {
        "classifier example step": fastest(classifier, torch.randn(32, 3, 32, 32), torch.randint(4, (32,)), 10),
        "deformable example step": fastest(DeformConv2d(), torch.randn(8, 32, 32, 32), None, 3),
    }


def pytorch_times() -> dict[str, float]:
    a, b = torch.randn(2, 32, 32)
    mlp = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    first = [nn.Conv2d(3, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    second = [nn.Conv2d(32, 64, 3, padding=1), nn.ReLU(), nn.AdaptiveAvgPool2d(1)]
    cnn = nn.Sequential(*first, *second, nn.Flatten(), nn.Linear(64, 10))
    return {
        "a + b": microseconds(lambda: a + b, 5000),
        "sum(a)": microseconds(lambda: a.sum().item(), 5000),
        "matmul(a, b)": microseconds(lambda: a @ b, 5000),
        "mean(sigmoid(a * b + a))": microseconds(lambda: (a * b + a).sigmoid().mean().item(), 5000),
        "MLP step": training_step(mlp, torch.randn(64, 784)),
        "CNN step": training_step(cnn, torch.randn(32, 3, 32, 32).to(memory_format=torch.channels_last)),
        **indexing_times(),
        **example_times(),
    }


def main() -> int:
    global clock
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", help="bench_library")
    parser.add_argument("--cpu-time", action="store_true", help="count one thread's CPU time, for a busy machine")
    args = parser.parse_args()
    if args.cpu_time:
        clock = time.process_time
        torch.set_num_threads(1)

    command = [args.program, *(["--cpu-time"] if args.cpu_time else [])]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    ours = {name: float(taken) for name, taken in (line.split("\t") for line in lines)}
    theirs = pytorch_times()
    print("| Work | Fovea, us | PyTorch, us | Ratio |\n|---|---|---|---|")
    for name, taken in ours.items():
        print(f"| `{name}` | {taken:.2f} | {theirs[name]:.2f} | {theirs[name] / taken:.2f} |")
    return int(any(theirs[name] < (2 if "example" in name else 1) * taken for name, taken in ours.items()))


if __name__ == "__main__":
    sys.exit(main())
