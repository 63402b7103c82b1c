"""Choose an execution provider, and open sessions that really run on it."""

import contextlib
import ctypes
import functools
import importlib
import importlib.util
import io
import os
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import onnxruntime as ort

from vxcode_onnx.errors import VxcodeError, one_line

Session: TypeAlias = Any
SessionOptions: TypeAlias = Any

_SUFFIX = "ExecutionProvider"
_CUDA_FIX = (
    "it needs an NVIDIA driver (580 or later) and the CUDA libraries, which the 'cuda' extra "
    "installs (pip install '.[cuda]'); or pass --device cpu"
)


@dataclass(frozen=True)
class Device:
    provider: str
    index: int = 0
    is_plugin: bool = False

    @property
    def is_cpu(self) -> bool:
        return self == CPU


CPU = Device("CPU" + _SUFFIX)
_CUDA, _TENSORRT = "CUDA" + _SUFFIX, "Tensorrt" + _SUFFIX
# TF32 is off so that devices agree. The arena would otherwise grow by powers of two.
_OPTIONS = {_CUDA: {"use_tf32": "0", "arena_extend_strategy": "kSameAsRequested"}}


def usable_cores() -> int:
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def choose_device(name: str) -> Device:
    """Resolve `auto`, `cpu`, `cuda[:N]` or another provider's name to a device that works."""
    if name.lower() == "auto":
        return _first_working_device()
    short, colon, number = name.lower().partition(":")
    if colon and not number.isdecimal():
        raise VxcodeError(f"device {name!r}: expected a number after the colon, as in cuda:1")
    short = short.removesuffix(_SUFFIX.lower())
    if short == "cpu":
        return CPU
    device = _find_provider(short, int(number or 0))
    _check_works(device)
    return device


def spread(name: str, worker: int) -> str:
    """The device for one of several local workers: GPUs take turns, unless one is named."""
    if ":" in name or choose_device(name).provider != _CUDA:
        return name
    driver, count = _nvidia_driver(), ctypes.c_int(0)
    if driver is None or driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.pointer(count)):
        raise VxcodeError("cannot count the GPUs; name one, as in --device cuda:0")
    return f"cuda:{worker % count.value}"


def session_options(threads: int = 0) -> SessionOptions:
    options = ort.SessionOptions()
    options.log_severity_level = 4  # failures reach us as exceptions
    options.intra_op_num_threads = threads or usable_cores()
    # A pool that spins between runs takes the cores from the next session and from Numba.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def open_session(
    model: Path | bytes, options: SessionOptions, device: Device = CPU, **arguments: Any
) -> Session:
    if device.is_plugin:
        hardware = _plugin_devices(device.provider)[device.index]
        options.add_provider_for_devices([hardware], _OPTIONS.get(device.provider, {}))
    else:
        # What TensorRT can't run should stay on the GPU.
        names = [device.provider, *[_CUDA] * (device.provider == _TENSORRT)]
        which = {"device_id": str(device.index)} if device.index else {}
        arguments["providers"] = [(name, _OPTIONS.get(name, {}) | which) for name in names]
    session = ort.InferenceSession(model, options, enable_fallback=0, **arguments)
    # A provider whose libraries fail to load is dropped without an exception.
    if session.get_providers()[0] != device.provider:
        raise VxcodeError("its libraries did not load")
    return session


@functools.cache
def _first_working_device() -> Device:
    if _CUDA not in ort.get_available_providers() or not _nvidia_driver():
        return CPU
    try:
        _check_works(Device(_CUDA))
    except VxcodeError as error:
        warnings.warn(f"running on the CPU: {error}", stacklevel=1)
        return CPU
    return Device(_CUDA)


def _nvidia_driver() -> ctypes.CDLL | None:
    try:
        return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None


def _find_provider(short: str, index: int) -> Device:
    plugin = _register_plugin(short)
    if plugin:
        if index >= len(_plugin_devices(plugin)):
            raise VxcodeError(f"{plugin} finds no device {index}; check its driver")
        return Device(plugin, index, is_plugin=True)
    built_in = {name.removesuffix(_SUFFIX).lower(): name for name in ort.get_available_providers()}
    built_in.pop("azure", None)  # calls remote endpoints, and runs nothing itself
    if short in built_in:
        return Device(built_in[short], index)
    raise VxcodeError(
        f"no provider {short!r} in this ONNX Runtime, which has {', '.join(built_in)}; "
        "install the build that has it, or its plugin (such as onnxruntime-ep-webgpu)"
    )


@functools.cache
def _register_plugin(short: str) -> str | None:
    module_name = f"onnxruntime_ep_{short}"
    if not module_name.isidentifier() or importlib.util.find_spec(module_name) is None:
        return None
    module = importlib.import_module(module_name)
    ort.register_execution_provider_library(module_name, module.get_library_path())
    return str(module.get_ep_name())


def _plugin_devices(provider: str) -> list[Any]:
    return [device for device in ort.get_ep_devices() if device.ep_name == provider]


def _check_works(device: Device) -> None:
    """Run one convolution: CUDA loads cuDNN only then."""
    import numpy as np
    import onnx.parser

    model = onnx.parser.parse_model(
        '<ir_version: 8, opset_import: ["": 17]>'
        "probe (float[1,1,2,2] x) => (float[1,1,1,1] y) { y = Conv(x, x) }"
    )
    ort.set_default_logger_severity(4)
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # ORT prints advice to standard output
            if device.provider in (_CUDA, _TENSORRT):
                ort.preload_dlls()
            session = open_session(model.SerializeToString(), session_options(), device)
            session.run(None, {"x": np.ones((1, 1, 2, 2), np.float32)})
    except Exception as error:
        fix = _CUDA_FIX if device.provider == _CUDA else "check its driver, or pass --device cpu"
        raise VxcodeError(f"cannot use {device.provider} ({one_line(error, 160)}): {fix}") from None
    finally:
        ort.set_default_logger_severity(2)
