"""Times the library beside eager PyTorch on the CPU: small ops, and training steps of a small MLP and CNN.

    cmake --build build --target bench_library && python bench/library.py build/bench/bench_library

Exits 1 if PyTorch is the faster at any.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
import timeit
from collections.abc import Callable

import torch
from torch import Tensor, nn


def microseconds(call: Callable[[], object], calls: int) -> float:
    return statistics.median(timeit.repeat(call, number=calls, repeat=10)[1:]) / calls * 1e6


def training_step(network: nn.Module, x: Tensor) -> float:
    target = torch.randn_like(network(x))
    adam = torch.optim.Adam(network.parameters(), 1e-4, fused=True)

    def step() -> float:
        adam.zero_grad()
        loss = nn.functional.mse_loss(network(x), target)
        loss.backward()
        adam.step()
        return loss.item()

    return microseconds(step, 30)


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
    }


def main() -> int:
    lines = subprocess.run(sys.argv[1:2], check=True, capture_output=True, text=True).stdout.splitlines()
    ours = {name: float(time) for name, time in (line.split("\t") for line in lines)}
    theirs = pytorch_times()
    print("| Work | Fovea, us | PyTorch, us | Ratio |\n|---|---|---|---|")
    for name, time in ours.items():
        print(f"| `{name}` | {time:.2f} | {theirs[name]:.2f} | {theirs[name] / time:.2f} |")
    return int(any(theirs[name] < time for name, time in ours.items()))


if __name__ == "__main__":
    sys.exit(main())
