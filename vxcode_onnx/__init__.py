"""Ask an ONNX object detector "why this box?"."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# ONNX Runtime uploads telemetry unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

if TYPE_CHECKING:
    from vxcode_onnx.detector.adapter import Adapter
    from vxcode_onnx.detector.detections import Detection, Proposals
    from vxcode_onnx.detector.detector import Detector
    from vxcode_onnx.detector.missed import Missed
    from vxcode_onnx.errors import VxcodeError
    from vxcode_onnx.explainer.comparing import compare
    from vxcode_onnx.explainer.explaining import Interrupted, explain, explain_many
    from vxcode_onnx.explainer.scoring import score
    from vxcode_onnx.images import read_image
    from vxcode_onnx.results.explanation import Explanation
    from vxcode_onnx.results.loading import load
    from vxcode_onnx.truth.annotations import Annotations

# Imported on first use, so that `vxcode --help` doesn't wait for ONNX Runtime and Numba.
_HOMES = {
    "Adapter": "detector.adapter",
    "Annotations": "truth.annotations",
    "Detection": "detector.detections",
    "Detector": "detector.detector",
    "Explanation": "results.explanation",
    "Interrupted": "explainer.explaining",
    "Missed": "detector.missed",
    "Proposals": "detector.detections",
    "VxcodeError": "errors",
    "compare": "explainer.comparing",
    "explain": "explainer.explaining",
    "explain_many": "explainer.explaining",
    "load": "results.loading",
    "read_image": "images",
    "score": "explainer.scoring",
}

__all__ = [
    "Adapter",
    "Annotations",
    "Detection",
    "Detector",
    "Explanation",
    "Interrupted",
    "Missed",
    "Proposals",
    "VxcodeError",
    "compare",
    "explain",
    "explain_many",
    "load",
    "read_image",
    "score",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
