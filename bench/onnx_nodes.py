"""Holds Fovea's ops against ONNX's own node tests.

    cmake --build build --target bench_onnx_nodes && python bench/onnx_nodes.py build/bench/bench_onnx_nodes

It takes every test of the operators below from the installed `onnx` package, and compares the first output at the
test's own tolerance. A test that needs a type, rank or attribute that Fovea's op lacks is counted apart; --verbose
lists those with the reason. Exits 1 if any other fails.
"""

from __future__ import annotations

import argparse
import ast
import importlib
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx.backend.test.case import node

# The modules of onnx.backend.test.case.node for the operators that have a counterpart in Fovea.
MODULES = """abs add affinegrid argmax argmin attention averagepool batch_normalization clip concat conv convtranspose
cos cumsum depthtospace div equal erf exp expand flatten floor gather gatherelements gelu globalaveragepool greater
greater_or_equal gridsample groupnormalization layernormalization leakyrelu less less_or_equal log log1p logsoftmax
matmul max maxpool min mod mul neg onehot pad pow prelu rangeop reduce_log_sum_exp reducemax reducemean reducemin
reducesum relu reshape resize scatterelements sigmoid sin slice softmax softmax_cross_entropy_loss softplus sqrt squeeze
sub swish tanh transpose trilu unsqueeze where""".split()


def node_tests() -> list[Any]:
    """Importing a module makes its tests. The "expanded" ones repeat others, in simpler operators."""
    np.random.seed(0)
    with warnings.catch_warnings(action="ignore"):
        for module in MODULES:
            importlib.import_module(f"{node.__name__}.{module}")
    return [test for test in node._NodeTestCases if "_expanded" not in test.name]


def as_array(value: Any) -> np.ndarray:
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else np.asarray(value)


def write(test: Any, folder: Path) -> Path:
    folder.mkdir()
    onnx.save(test.model, folder / "model.onnx")
    for i, value in enumerate(test.data_sets[0][0]):
        onnx.save_tensor(onnx.numpy_helper.from_array(as_array(value)), folder / f"input_{i}.pb")
    return folder


def verdict(test: Any, line: str) -> tuple[str, str]:
    status, _, detail = line.partition("\t")
    if status != "ran":
        return ("no counterpart" if status == "lacks" else "FAILED"), detail
    shape, _, values = detail.partition("\t")
    got = np.array(values.split(), np.float64).reshape(ast.literal_eval(shape))
    expected = as_array(test.data_sets[0][1][0]).astype(np.float64)
    if got.shape != expected.shape:
        return "FAILED", f"shape {got.shape}, not {expected.shape}"
    if not np.allclose(got, expected, test.rtol, test.atol, equal_nan=True):
        return "FAILED", f"off by {abs(got - expected).max():.2g}"
    return "passed", ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("runner", type=Path)
    parser.add_argument("--verbose", action="store_true")
    args = parser.parse_args()

    tests = node_tests()
    with tempfile.TemporaryDirectory() as scratch:
        folders = [write(test, Path(scratch) / str(i)) for i, test in enumerate(tests)]
        lines = subprocess.run([args.runner, *folders], check=True, capture_output=True, text=True).stdout.splitlines()
    counts: Counter[str] = Counter()
    operators = set()
    for test, line in zip(tests, lines, strict=True):
        result, detail = verdict(test, line)
        counts[result] += 1
        if result == "passed":
            operators.add(test.model.graph.node[0].op_type)
        elif result == "FAILED" or args.verbose:
            print(f"{test.name}: {result}: {detail}")
    print(
        f"ONNX {onnx.__version__}: {counts['passed']} tests of {len(operators)} operators passed, "
        f"{counts['FAILED']} failed, and {counts['no counterpart']} need a form that Fovea lacks"
    )
    return int(counts["FAILED"] > 0 or counts["passed"] == 0)


if __name__ == "__main__":
    sys.exit(main())
