"""A model made ready for the CPU at one input shape: stored in a folder, opened from it."""

import functools
from pathlib import Path

import msgspec
import onnxruntime as ort

from vxcode_onnx.arrays import Array
from vxcode_onnx.runtime.activations import Activations, SplitSessions
from vxcode_onnx.runtime.devices import Session, open_session, session_options
from vxcode_onnx.runtime.model import Outputs
from vxcode_onnx.runtime.plan import Plan
from vxcode_onnx.runtime.streams import Streams
from vxcode_onnx.runtime.subnormals import subnormals_as_zero
from vxcode_onnx.runtime.variants import Passes, Variants
from vxcode_onnx.runtime.whole_passes import WholePasses
from vxcode_onnx.runtime.windowed_passes import WindowedPasses

MANIFEST = "manifest.json"
_SMALL_PASS = 3e9  # multiply-adds; below it, one pass is too little work to share among cores


class Manifest(msgspec.Struct):
    input_name: str
    whole_work: float
    windowed_work: float | None = None  # for a typical cell; None where windows are off
    reason: str = ""  # why windows are off


class Compiled:
    def __init__(self, folder: Path, threads: int, manifest: Manifest | None = None) -> None:
        self._folder = folder
        self._threads = threads
        self.manifest = manifest or msgspec.json.decode(
            (folder / MANIFEST).read_bytes(), type=Manifest
        )

    def passes(self, variants: Variants, windows: bool = True) -> Passes:
        if windows and not variants.is_soft and self.manifest.windowed_work is not None:
            return WindowedPasses(self.activations(), self._windowed[2], variants)
        session, streams = self._whole

        def forward(tensor: Array) -> Outputs:
            with subnormals_as_zero():
                outputs: Outputs = session.run(None, {self.manifest.input_name: tensor})
            return outputs

        return WholePasses(forward, streams, variants)

    def activations(self) -> Activations:
        return Activations(*self._windowed[:2])

    @functools.cached_property
    def _whole(self) -> tuple[Session, Streams]:
        threads, streams = self._share_cores(self.manifest.whole_work)
        return self._open("whole.onnx", threads), streams

    @functools.cached_property
    def _windowed(self) -> tuple[Plan, SplitSessions, Streams]:
        threads, streams = self._share_cores(self.manifest.windowed_work or 0)
        sessions = SplitSessions(
            self._open("trunk.onnx", threads, plan_memory=False),
            self._open("fill.onnx", threads, plan_memory=False),
            self._open("head.onnx", threads),
        )
        return Plan.load(self._folder), sessions, streams

    def _share_cores(self, work: float) -> tuple[int, Streams]:
        return (1, Streams(self._threads)) if work < _SMALL_PASS else (self._threads, Streams(1))

    def _open(self, name: str, threads: int, plan_memory: bool = True) -> Session:
        options = session_options(threads)
        options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL  # done
        options.enable_mem_pattern = plan_memory  # costs a block for every shape seen
        options.add_session_config_entry("session.set_denormal_as_zero", "1")
        with subnormals_as_zero():  # a process's first session would leave that on in this thread
            return open_session(self._folder / name, options)
