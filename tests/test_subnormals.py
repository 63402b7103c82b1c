"""Passes treat subnormal floats as zero, and the caller's own arithmetic never does."""

import platform
import subprocess
import sys

import numpy as np
import onnx
import pytest

from vxcode_onnx.runtime.subnormals import subnormals_as_zero

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="x86 only")

# ONNX Runtime changes the calling thread for a process's first session only.
FIRST_SESSION = """
import pathlib, sys
import numpy as np
from vxcode_onnx.runtime.compiled import Compiled, Manifest
from vxcode_onnx.runtime.variants import Variants

tiny, edges = np.full((1, 3, 512, 512), 1e-20, np.float32), np.array([0, 512])
passes = Compiled(pathlib.Path(sys.argv[1]), 2, Manifest("x", 1e12)).passes(
    Variants(tiny, tiny, False, edges, edges)
)
[[squares]] = passes.run([np.ones((1, 1), bool)], list)
print(squares.view(np.int32).any(), (tiny * tiny).view(np.int32).all())
"""


def underflows():
    return (np.float32(1e-20) * np.float32(1e-20)).view(np.int32) == 0


def test_the_thread_is_left_as_it_was_found():
    with pytest.raises(KeyboardInterrupt), subnormals_as_zero():
        with subnormals_as_zero():
            assert underflows()
        assert underflows()
        raise KeyboardInterrupt
    assert not underflows()


def test_every_thread_of_a_pass_flushes_and_the_caller_does_not(tmp_path):
    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        "square (float[1,3,512,512] x) => (float[1,3,512,512] y) { y = Mul(x, x) }"
    )
    onnx.save(model, tmp_path / "whole.onnx")
    printed = subprocess.check_output([sys.executable, "-c", FIRST_SESSION, tmp_path], text=True)
    assert printed.split() == ["False", "True"]
