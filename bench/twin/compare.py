"""Holds Fovea's executables against the PyTorch twin, from the outside.

    python compare.py BIN_DIR pasnet --data DUTS-TE --option backbone=pvt_v2_b0 [--device cuda]

Maps: fovea-predict, on weights saved here, must give the twin's map within one grey level.
Gradients: one plain SGD step of fovea-train reveals every gradient, which must match the
twin's in float64, as must the updated batch-norm statistics. In bf16 the errors may
be twice those of PyTorch's autocast. Exits 1 on a mismatch.
"""

from __future__ import annotations

import argparse
import copy
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from networks import NETWORKS
from PIL import Image
from recipe import normalise, option
from safetensors.torch import load_file, save_file
from torch import Tensor

BATCH, LR = 4, 100.0  # a large step keeps small gradients above the weights' rounding


def model_flags(network: str, options: dict[str, object]) -> list[str]:
    flags = ["--model", network]
    for name, value in options.items():
        if value is False:
            flags.append("--no-freeze" if name == "frozen" else f"--no-{name}")
        elif value is not True:
            flags += [f"--{name.replace('_', '-')}", str(value)]
    return flags


def write_pairs(folder: Path, size: int, seed: int, source: Path) -> tuple[Tensor, Tensor]:
    """Real pairs as PNGs at the network's size, so that decoding and resizing add no error."""
    photos = sorted(source.glob("*-Image/*.jpg"))
    planes = []
    for n, index in enumerate(np.random.default_rng(seed).choice(len(photos), BATCH, replace=False)):
        image = Image.open(photos[index]).convert("RGB").resize((size, size))
        mask = Image.open(next(source.glob(f"*-Mask/{photos[index].stem}.png"))).convert("L").resize((size, size))
        for kind, picture in (("images", image), ("masks", mask)):
            (folder / kind).mkdir(parents=True, exist_ok=True)
            picture.save(folder / kind / f"{n}.png")
        planes.append(np.dstack([image, mask]))
    batch = torch.from_numpy(np.stack(planes)).permute(0, 3, 1, 2).double() / 255
    return normalise(batch[:, :3]), batch[:, 3:]


@torch.no_grad()
def unsettle(net: torch.nn.Module, image: Tensor) -> None:
    """Moves biases, gains and statistics off their initial values, where mistakes would hide."""
    for parameter in net.parameters():
        if parameter.ndim == 1 or parameter.shape[-2:] in ((3, 2), (2, 3)):
            parameter += 0.1 * torch.randn_like(parameter)
    for module in net.modules():
        module.training = True
    for _ in range(40):
        net(image)
    # Spread the final map over the whole grey range, so that a small error shows in 8 bits.
    logits = net.eval()(image)[0]
    head = net.heads[0] if hasattr(net, "heads") else net.fuse
    head.weight *= 2 / logits.std()
    head.bias.sub_(logits.mean()).mul_(2 / logits.std())


def outcome(net: torch.nn.Module, image: Tensor, mask: Tensor, bf16: bool) -> tuple[np.ndarray, dict[str, Tensor]]:
    """The maps in grey levels, and every tensor after one SGD step, of a copy of the twin."""
    net = copy.deepcopy(net).to(image.dtype)
    with torch.autocast("cpu", torch.bfloat16, enabled=bf16, cache_enabled=False):
        with torch.no_grad():
            maps = net.eval()(image)[0].double().sigmoid()[:, 0].numpy() * 255
        logits = net.train()(image)
    net.loss(logits, mask).backward()
    torch.optim.SGD([p for p in net.parameters() if p.requires_grad], LR).step()
    return maps, net.state_dict()


def step_errors(net: torch.nn.Module, got: dict[str, Tensor], wanted: dict[str, Tensor]) -> tuple[float, float, str]:
    """The median relative error of the gradients, and the worst of any tensor, with its name."""
    trained = [name for name, p in net.named_parameters() if p.requires_grad]
    changes = {name: wanted[name] - start for name, start in net.state_dict().items() if start.is_floating_point()}
    # Some gradients are zero in exact arithmetic (a bias before a batch norm), hence the floor.
    floor = 1e-3 * torch.cat([changes[name].flatten() for name in trained]).abs().mean()
    errors = {
        name: float((got[name] - wanted[name]).norm() / (change.norm() + floor * change.numel() ** 0.5))
        for name, change in changes.items()
    }
    worst = max(errors, key=lambda name: np.nan_to_num(errors[name], nan=np.inf))
    return float(np.median([errors[name] for name in trained])), errors[worst], worst


def network_parser(description: str) -> argparse.ArgumentParser:
    """With the arguments that every check of the executables takes."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("bin", type=Path)
    parser.add_argument("network", choices=NETWORKS)
    parser.add_argument("--option", type=option, action="append", default=[], help="constructor argument, name=value")
    parser.add_argument("--data", type=Path, required=True, help="a folder laid out as DUTS-TE is")
    parser.add_argument("--size", type=int, default=96)
    return parser


def main() -> int:
    parser = network_parser(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--precision", choices=["fp32", "bf16"], default="fp32")
    args = parser.parse_args()
    options = dict(args.option) | ({"drop_path": 0} if args.network == "pasnet" else {})
    flags = model_flags(args.network, options)
    flags += ["--size", str(args.size), "--device", args.device, "--precision", args.precision]

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        weights = work / "twin.safetensors"
        image, mask = write_pairs(work / "data", args.size, args.seed, args.data)
        torch.manual_seed(args.seed)
        net = NETWORKS[args.network](**options)
        unsettle(net, image.float())
        save_file(net.state_dict(), weights)

        predict = [args.bin / "fovea-predict", "--weights", weights, work / "data" / "images", "--out", work / "maps"]
        subprocess.run(predict + flags, check=True)
        maps = np.stack([Image.open(work / "maps" / f"{n}.png") for n in range(BATCH)])

        train = [args.bin / "fovea-train", "--init", weights, "--data", work / "data", "--out", work / "run"]
        train += (
            f"--optimizer sgd --momentum 0 --weight-decay 0 --lr {LR} --steps 1 --batch {BATCH} --no-augment".split()
        )
        subprocess.run(train + flags, check=True)
        after = load_file(work / "run" / "model.safetensors")

    copy.deepcopy(net).load_state_dict(after)  # strict: the same names and shapes
    wanted_maps, wanted = outcome(net, image, mask, bf16=False)
    median, worst, name = step_errors(net, after, wanted)
    if args.precision == "fp32":
        levels = abs(maps - wanted_maps).max()
        print(f"map off by {levels:.2f} levels; gradient error: median {median:.1e}, worst {worst:.1e} in {name}")
        # Loose because float32 flips a few ReLUs and maxima: PyTorch's own reaches 1e-2 and 6e-2.
        return int(not (levels <= 1 and median < 2e-2 and worst < 2e-1))
    peer_maps, peer = outcome(net, image.float(), mask.float(), bf16=True)
    levels, peer_levels = (abs(x - wanted_maps).mean() for x in (maps, peer_maps.round()))
    peer_median = step_errors(net, peer, wanted)[0]
    print(f"mean map error {levels:.2f} levels (autocast {peer_levels:.2f}); ", end="")
    print(f"median gradient error {median:.1e} (autocast {peer_median:.1e})")
    return int(not (levels <= 2 * peer_levels and median <= 2 * peer_median and np.isfinite(worst)))


if __name__ == "__main__":
    sys.exit(main())
