"""Holds fovea-export against ONNX's checker and ONNX Runtime.

    python bench/check_onnx.py build/bin pasnet --data DUTS-TE [--option backbone=pvt_v2_b0] [--size 96]

At batch sizes 1 and 3, ONNX Runtime's map must be within 1e-4 of the twin's in float64, and must round to
fovea-predict's 8-bit map but for that margin. Exits 1 on a mismatch.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import torch
from PIL import Image
from safetensors.torch import save_file

sys.path.insert(0, str(Path(__file__).parent / "twin"))
from compare import model_flags, network_parser, unsettle, write_pairs  # noqa: E402
from networks import NETWORKS  # noqa: E402

TOLERANCE = 1e-4


def main() -> int:
    args = network_parser(__doc__).parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        image, _ = write_pairs(work / "data", args.size, 0, args.data)
        torch.manual_seed(0)
        net = NETWORKS[args.network](**dict(args.option))
        unsettle(net, image.float())
        save_file(net.state_dict(), work / "twin.safetensors")
        flags = ["--weights", str(work / "twin.safetensors"), "--size", str(args.size)]
        flags += model_flags(args.network, dict(args.option))
        subprocess.run([args.bin / "fovea-export", "--out", work / "model.onnx", *flags], check=True)
        predict = [args.bin / "fovea-predict", work / "data" / "images", "--out", work / "maps", "--precision", "fp32"]
        subprocess.run([*predict, *flags], check=True)
        fovea = np.stack([Image.open(work / "maps" / f"{n}.png") for n in range(3)])[:, None] / 255
        onnx.checker.check_model(work / "model.onnx", full_check=True)
        session = onnxruntime.InferenceSession(work / "model.onnx", providers=["CPUExecutionProvider"])

    with torch.no_grad():
        twin = net.double().eval()(image)[0].sigmoid().numpy()
    passed = True
    for batch in (1, 3):
        (saliency,) = session.run(["saliency"], {"image": image[:batch].float().numpy()})
        from_twin = abs(saliency - twin[:batch]).max()
        from_fovea = abs(saliency - fovea[:batch]).max() - 0.5 / 255
        print(f"batch {batch}: {from_twin:.1e} from the twin, {from_fovea:.1e} beyond the rounding of Fovea's map")
        passed &= saliency.shape == twin[:batch].shape and from_twin <= TOLERANCE and from_fovea <= TOLERANCE
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
