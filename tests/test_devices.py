"""The code that GPUs run: on ONNX Runtime's WebGPU provider, and on CUDA where there is one."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest

import vxcode_onnx as vx
from conftest import unavailable
from random_graphs import RandomGraph
from test_windows import assert_equal_to_plain, random_variants
from toy_detector import scene, write_toy_detector
from vxcode_onnx.runtime import batched_passes, devices
from vxcode_onnx.runtime.batched_passes import BatchedModel, BatchedPasses
from vxcode_onnx.runtime.engine import Engine
from vxcode_onnx.runtime.model import Model
from vxcode_onnx.runtime.variants import Variants

SOFTWARE_DRIVER = Path("/usr/lib/chromium/vk_swiftshader_icd.json")
HAS_NVIDIA = devices._nvidia_driver() is not None


@pytest.fixture(scope="module", params=["webgpu", *["cuda"] * HAS_NVIDIA])
def device(request):
    if request.param == "webgpu":
        if not SOFTWARE_DRIVER.exists():
            unavailable("needs Debian's libvulkan1 and chromium-common")
        os.environ["VK_ICD_FILENAMES"] = str(SOFTWARE_DRIVER)
        os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    return request.param


def test_a_device_explains_as_the_cpu_does(device, toy, toy_path):
    detector, image = vx.Detector(toy_path, device=device), scene()
    assert detector.provider.lower() == f"{device}executionprovider"
    for mode in ("insertion", "deletion"):
        result, expected = (vx.explain(d, image, d.detect(image)[0], mode) for d in (detector, toy))
        assert (result.order, result.passes) == (expected.order, expected.passes)
        assert result.rewards == pytest.approx(expected.rewards, abs=1e-4)
        assert result.provider == detector.provider


@pytest.mark.parametrize("dtype", ["float", "uint8"])
def test_soft_masks_are_the_same_on_a_device_and_on_the_cpu(device, tmp_path, dtype):
    graph = f"""<ir_version: 8, opset_import: ["": 17]>
        same ({dtype}[N,8,8,3] x) => (float[N,8,8,3] y) {{ y = Cast<to=1>(x) }}"""
    onnx.save(onnx.parser.parse_model(graph), tmp_path / "same.onnx")
    shown = np.full((1, 8, 8, 3), 203, dtype.replace("float", "float32"))
    # The image is 2 × 3 pixels, and the rest is padding.
    variants = Variants(
        shown, shown * 0 + 100, True, np.arange(1, 4), np.arange(4, 8), is_soft=True
    )
    mask = np.array([[0, 0.25, 0.75], [1, 1, 0]], np.float32)
    expected = shown.astype(float)
    expected[0, 1:3, 4:7] = (100 + 103 * mask)[..., None].round(2 * (dtype == "float"))
    for name in (device, "cpu"):
        passes = Engine(tmp_path / "same.onnx", name, 1).passes(variants)
        np.testing.assert_array_equal(next(passes.run([mask], lambda out: out[0] + 0)), expected)


@pytest.mark.parametrize("channels_last", [False, True])
def test_masks_are_applied_on_the_device_in_steady_batches(
    device, tmp_path, channels_last, monkeypatch
):
    monkeypatch.setattr(batched_passes, "_MAX_BATCH", 2)
    graph = RandomGraph(2, channels_last)
    model = onnx.load(graph.save(tmp_path / "model.onnx", ["same_conv", "residual"]))
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_param = "N"
    onnx.save(model, tmp_path / "model.onnx")
    engine = Engine(tmp_path / "model.onnx", device, threads=1)
    variants = random_variants(graph.rng, graph.input_shape, channels_last)
    passes = engine.passes(variants)
    assert passes.batch_size == 2

    # The host's copies no longer matter: the image went to the device once.
    passes._steady_inputs["vxcode/shown"][...] = 0
    assert_equal_to_plain(passes, engine.model, variants, graph.rng, 3)


def batch_size_for(path, **options):
    model = Model(write_toy_detector(path, **options))
    tensor = scene().transpose(2, 0, 1)[None] / np.float32(255)
    variants = random_variants(np.random.default_rng(0), tensor.shape)
    variants.shown[...] = tensor
    return BatchedModel(model, devices.CPU, False, 1).passes(variants).batch_size


@pytest.mark.parametrize(
    ("options", "size"),
    [({}, 16), ({"batch": 1}, 1), ({"batch": 8}, 8), ({"mixes_batch": True}, 1)],
)
def test_a_batch_is_used_only_if_its_images_are_independent(tmp_path, options, size):
    assert batch_size_for(tmp_path / "toy.onnx", **options) == size


def test_the_batch_shrinks_until_it_fits(tmp_path, monkeypatch):
    run_batch = BatchedPasses._run_batch

    def small_device(self):
        if self.batch_size > 5:
            raise vx.VxcodeError("Failed to allocate memory")
        return run_batch(self)

    monkeypatch.setattr(BatchedPasses, "_run_batch", small_device)
    assert batch_size_for(tmp_path / "toy.onnx") == 4


def test_a_device_that_does_not_load_is_an_error(toy_path):
    with pytest.raises(vx.VxcodeError, match=r"CUDA.*'cuda' extra|no provider 'cuda'"):
        vx.Detector(toy_path, device="cuda:99" if HAS_NVIDIA else "cuda")


def test_auto_says_why_it_passes_over_a_gpu(monkeypatch):
    def broken(device):
        raise vx.VxcodeError("no cuDNN")

    monkeypatch.setattr(devices, "_nvidia_driver", lambda: True)
    monkeypatch.setattr(devices.ort, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(devices, "_check_works", broken)
    with pytest.warns(UserWarning, match="running on the CPU: no cuDNN"):
        assert devices._first_working_device.__wrapped__() == devices.CPU
