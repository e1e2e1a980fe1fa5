"""Holds fovea-export against ONNX's checker, ONNX Runtime and OpenCV.

    python bench/check_onnx.py build/bin pasnet --data DUTS-TE [--option backbone=pvt_v2_b0] [--size 96]

ONNX Runtime's map at batch sizes 1 and 3, and OpenCV's at 1, must be within 1e-4 of the twin's in float64, and must
round to fovea-predict's 8-bit map but for that margin. No value inside the model may be too large for float16. The
function in docs/onnx.md must give fovea-predict's map of a photo, to one level. Exits 1 on a mismatch.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import cv2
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


def largest_value(path: Path, image: np.ndarray) -> float:
    model = onnx.load(path)
    model.graph.output.extend(onnx.ValueInfoProto(name=node.output[0]) for node in model.graph.node[:-1])
    values = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"image": image})
    return max(float(np.abs(value).max()) for value in values)


def manual_map(session: onnxruntime.InferenceSession, photo: Path) -> np.ndarray:
    manual = (Path(__file__).parents[1] / "docs" / "onnx.md").read_text()
    names: dict[str, Any] = {}
    exec(manual.split("```python")[1].split("```")[0], names)
    return np.asarray(names["predict"](session, photo))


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
        subprocess.run([args.bin / "fovea-export", "--out", work / "logits.onnx", "--logits", *flags], check=True)
        photo = work / "data" / "images" / "large.png"
        Image.open(photo.with_stem("0")).resize((401, 300)).save(photo)
        predict = [args.bin / "fovea-predict", work / "data" / "images", "--out", work / "maps", "--precision", "fp32"]
        subprocess.run([*predict, *flags], check=True)
        fovea = np.stack([Image.open(work / "maps" / f"{n}.png") for n in range(3)])[:, None] / 255
        onnx.checker.check_model(work / "model.onnx", full_check=True)
        session = onnxruntime.InferenceSession(work / "model.onnx", providers=["CPUExecutionProvider"])
        opencv = cv2.dnn.readNetFromONNX(str(work / "model.onnx"))
        largest = largest_value(work / "model.onnx", image[:1].float().numpy())
        by_manual = manual_map(onnxruntime.InferenceSession(work / "logits.onnx"), photo)
        levels = abs(by_manual - np.asarray(Image.open(work / "maps" / photo.name), int)).max()

    print(f"the largest value is {largest:.0f}; the manual's map is at most {levels} levels from Fovea's")
    passed = largest <= np.finfo(np.float16).max and levels <= 1
    with torch.no_grad():
        twin = net.double().eval()(image)[0].sigmoid().numpy()
    for batch in (1, 3):
        inputs = image[:batch].float().contiguous().numpy()
        maps = {"ONNX Runtime": session.run(None, {"image": inputs})[0]}
        if batch == 1:
            opencv.setInput(inputs)
            maps["OpenCV"] = opencv.forward()
        for runtime, saliency in maps.items():
            from_twin = abs(saliency - twin[:batch]).max()
            from_fovea = abs(saliency - fovea[:batch]).max() - 0.5 / 255
            print(f"{runtime}, batch {batch}: {from_twin:.1e} from the twin, {from_fovea:.1e} beyond Fovea's rounding")
            passed &= saliency.shape == twin[:batch].shape and from_twin <= TOLERANCE and from_fovea <= TOLERANCE
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
