"""Read stored results."""

import json
import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.images import read_image
from vxcode_onnx.metrics.heatmaps import read_heatmap
from vxcode_onnx.results.explanation import FORMAT_VERSION, HEATMAP, PHOTO, RECORD, Explanation


def load(folder: str | os.PathLike[str]) -> Explanation:
    """Read back what `Explanation.save`, `vxcode explain` or `vxcode run` wrote."""
    first, *others = result_folders(Path(folder))
    if others and first != Path(folder):
        raise VxcodeError(
            f"{os.fspath(folder)!r} holds {1 + len(others)} results; "
            f"load one, such as {str(first)!r}"
        )
    return replace(with_saliency(load_record(first), first), photo=read_image(first / PHOTO))


def load_record(folder: Path) -> Explanation:
    """Without the photo and the saliency, which are far larger."""
    try:
        record = msgspec.convert(json.loads((folder / RECORD).read_bytes()), dict[str, Any])
        if record.get("version") != FORMAT_VERSION:
            raise ValueError(
                f"it has format version {record.get('version')!r}, and this release reads "
                f"{FORMAT_VERSION}"
            )
        found = msgspec.convert(record, Explanation)
        if found.order is not None and (
            len(found.rewards or ()) != len(found.order) + 1
            or not set(found.order) <= set(found.cells.cells)
        ):
            raise ValueError("its order doesn't match its rewards and its grid")
    except json.JSONDecodeError:
        reason = "it is truncated, or not JSON"
    except (OSError, ValueError, msgspec.MsgspecError) as error:
        reason = one_line(error)
    else:
        return found
    raise VxcodeError(f"cannot load {str(folder / RECORD)!r}: {reason}")


def with_saliency(record: Explanation, folder: Path) -> Explanation:
    if record.order is not None:
        return record
    return replace(record, saliency=np.array(read_heatmap(folder / HEATMAP), np.float32))


def result_folders(path: Path) -> list[Path]:
    """`path` if it holds a result, and those directly inside it; or else its comparisons' sides."""
    if path.name == RECORD:
        return [path.parent]
    if not path.is_dir():
        raise VxcodeError(f"there is no folder {str(path)!r}")
    records = [*path.glob(RECORD), *sorted(path.glob(f"[!.]*/{RECORD}"))]
    if records := records or sorted(path.glob(f"[!.]*/[ab]/{RECORD}")):
        return [record.parent for record in records]
    raise VxcodeError(f"there is no result in {str(path)!r}")
