"""Times the PyTorch twin on a GPU: the time that Fovea has to cut to a third.

    python time_gpu.py pasnet train --batch 6 --modes eager graph compile
    python time_gpu.py paanet infer --backbone dinov2_small --size 448 --batch 32

A training step is forward, loss, backward and Adam on a batch already on the
GPU. `graph` replays the eager step as one CUDA graph; `compile` and `autotune`
do the same to the torch.compile'd step. All use cuDNN's
autotuner. Inference and a frozen backbone get their batch norms folded and
their weights cast once. Prints one JSON line a mode.
"""

from __future__ import annotations

import argparse
import collections
import contextlib
import fcntl
import itertools
import json
import os
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import networks
import torch
import torch.nn.functional as F
from networks import NETWORKS
from torch import Tensor

Step = Callable[[], object]


def bilinear_uncast(x: Tensor, height: int, width: int) -> Tensor:
    """Autocast would run the resize, and the concat after it, in float32."""
    with torch.autocast(x.device.type, enabled=False):
        return F.interpolate(x, size=(height, width), mode="bilinear")


def resize_uncast(x: Tensor, like: Tensor) -> Tensor:
    return bilinear_uncast(x, like.shape[-2], like.shape[-1])


def fold_batch_norms(backbone: torch.nn.Module) -> None:
    for parent in list(backbone.eval().modules()):
        children = list(parent.named_children())
        for (conv_name, conv), (norm_name, norm) in itertools.pairwise(children):
            if isinstance(conv, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                setattr(parent, conv_name, torch.nn.utils.fuse_conv_bn_eval(conv, norm).requires_grad_(False))
                setattr(parent, norm_name, torch.nn.Identity())


def make_step(args: argparse.Namespace, mode: str) -> Step:
    torch.manual_seed(0)
    layout = torch.channels_last if args.layout == "nhwc" else torch.contiguous_format
    net = NETWORKS[args.network](**({"backbone": args.backbone} if args.backbone else {}))
    net = net.cuda().to(memory_format=layout)
    image = torch.randn(args.batch, 3, args.size, args.size, device="cuda").to(memory_format=layout)
    mask = (torch.rand(args.batch, 1, args.size, args.size, device="cuda") > 0.7).float()
    bf16 = args.precision == "bf16"

    def compiled(function: Callable[[], Tensor]) -> Callable[[], Tensor]:
        if mode in ("eager", "graph"):
            return function
        return torch.compile(function, mode="max-autotune-no-cudagraphs" if mode == "autotune" else "default")

    if args.job == "infer":
        dtype = torch.bfloat16 if bf16 else torch.float32
        net, image = net.eval().to(dtype), image.to(dtype)
        torch._inductor.config.freezing = True
        return torch.no_grad()(compiled(lambda: net(image)[0].sigmoid()))

    networks.resize, networks.bilinear = resize_uncast, bilinear_uncast
    if getattr(net, "frozen", False):
        fold_batch_norms(net.backbone)
        net.backbone.to(dtype=torch.bfloat16 if bf16 else torch.float32, memory_format=layout)
    net.train()
    trained = [p for p in net.parameters() if p.requires_grad]
    adam = torch.optim.Adam(trained, 1e-4, weight_decay=5e-4, fused=True, capturable=mode != "eager")

    @compiled
    def loss() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=bf16, cache_enabled=False):
            logits = net(image)
        return net.loss(logits, mask)

    def step() -> None:
        adam.zero_grad()
        loss().backward()
        adam.step()

    return step


def warmed(step: Step, capture: bool) -> Step:
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.synchronize()
    if not capture:
        return step
    torch.cuda.reset_peak_memory_stats()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def median_ms(step: Step, repeats: int = 7, steps: int = 10) -> float:
    times = []
    for _ in range(repeats):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for _ in range(steps):
            step()
        torch.cuda.synchronize()
        times.append((time.perf_counter() - start) * 1000 / steps)
    return statistics.median(times)


def kernel_table(step: Step) -> str:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        step()
        torch.cuda.synchronize()
    totals: dict[str, list[float]] = collections.defaultdict(list)
    for event in profile.events():
        if event.device_type == torch.autograd.DeviceType.CUDA:
            totals[event.name].append(event.device_time)
    rows = sorted(totals.items(), key=lambda row: -sum(row[1]))
    return "".join(f"{sum(times):.1f}\t{len(times)}\t{name[:200]}\n" for name, times in rows)


@contextlib.contextmanager
def own_turn(folder: Path, processes: int, give_up_at: float) -> Iterator[None]:
    """Waits until all the processes that share `folder` have compiled, and then lets one of them go on at a time."""
    (folder / f"{os.getpid()}.ready").touch()
    while len(list(folder.glob("*.ready"))) < processes:
        if time.perf_counter() > give_up_at:
            print("warning: timing although another process may still be using the GPU", flush=True)
            break
        time.sleep(0.2)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("job", choices=["train", "infer"])
    parser.add_argument("--backbone", help="if not the paper's")
    parser.add_argument("--batch", type=int, default=6)
    parser.add_argument("--size", type=int, default=256)
    parser.add_argument("--precision", choices=["bf16", "tf32"], default="bf16")
    parser.add_argument("--layout", choices=["nhwc", "nchw"], default="nhwc", help="PASNet trains faster in nchw")
    parser.add_argument("--modes", nargs="+", choices=["eager", "graph", "compile", "autotune"], default=["compile"])
    parser.add_argument("--kernels", metavar="DIR", help="write each mode's kernel times (us, launches, name) here")
    parser.add_argument("--take-turns", nargs=2, metavar=("DIR", "N"), help="N processes compile at once, timed alone")
    args = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.set_float32_matmul_precision("high")
    for mode in args.modes:
        torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        eager_step = make_step(args, mode)  # owns the tensors that a captured graph points at
        step = warmed(eager_step, capture=mode != "eager")
        row = {
            key: getattr(args, key) for key in ("network", "backbone", "job", "batch", "size", "precision", "layout")
        }
        row |= {"mode": mode, "startup_s": round(time.perf_counter() - start, 1)}
        with contextlib.ExitStack() as turn:
            if args.take_turns:
                turn.enter_context(own_turn(Path(args.take_turns[0]), int(args.take_turns[1]), give_up_at=start + 510))
            row |= {"ms": round(median_ms(step), 3), "peak_mib": torch.cuda.max_memory_allocated() >> 20}
        print(json.dumps(row), flush=True)
        if args.kernels:
            network = f"{args.network}-{args.backbone}" if args.backbone else args.network
            with open(f"{args.kernels}/{network}-{args.job}-{args.batch}-{mode}.tsv", "w") as file:
                file.write(kernel_table(step))
        del step, eager_step


if __name__ == "__main__":
    main()
