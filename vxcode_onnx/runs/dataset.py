"""The images of a run."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.images import SUFFIXES
from vxcode_onnx.results.explanation import HEATMAP, RECORD
from vxcode_onnx.truth.annotations import Annotations
from vxcode_onnx.truth.objects import ImageTruth

MAX_IMAGES = 2_000_000


@dataclass(frozen=True)
class Dataset:
    root: Path
    images: dict[str, ImageTruth | None]  # by path below the root, in order
    unannotated: int = 0  # images that were left out


def open_dataset(path: Path, annotations: Annotations | None) -> Dataset:
    if (path / "JPEGImages").is_dir():
        path = path / "JPEGImages"  # VOC's other folders hold masks
    if path.is_file():
        root, names = path.parent, [path.name]
    elif path.is_dir():
        root, names = path, sorted(_image_names(path))
    else:
        raise VxcodeError(f"there is no folder or image {str(path)!r}")
    if not names or not names[0].lower().endswith(SUFFIXES):
        raise VxcodeError(f"there is no JPEG, PNG, WebP, TIFF or BMP image in {str(path)!r}")
    if annotations is None:
        return Dataset(root, dict.fromkeys(names))
    images: dict[str, ImageTruth | None] = {}
    owners: dict[int, str] = {}
    for name in names:
        if truth := annotations.of(name):
            if (other := owners.setdefault(id(truth), name)) != name:
                raise VxcodeError(
                    f"the annotations of {truth.names[0]!r} fit both {other!r} and {name!r}; "
                    "pass the folder that they describe"
                )
            images[name] = truth
    if not images:
        raise VxcodeError(
            f"no image in {str(path)!r} is annotated: it has {names[0]!r}, "
            f"and the annotations {annotations.images[0].names[0]!r}"
        )
    return Dataset(root, images, len(names) - len(images))


def _image_names(root: Path) -> Iterator[str]:
    """Without hidden files, and without the pictures in results."""

    def fail(error: OSError) -> None:
        raise error

    count, visited = 0, set()
    for folder, inside, files in os.walk(root, onerror=fail, followlinks=True):
        is_new = (real := os.path.realpath(folder)) not in visited  # links may form a loop
        visited.add(real)
        inside[:] = sorted(name for name in inside if is_new and not name.startswith("."))
        if (RECORD in files and HEATMAP in files) or not is_new:
            continue
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        for name in files:
            if name.lower().endswith(SUFFIXES) and not name.startswith("."):
                if (count := count + 1) > MAX_IMAGES:
                    raise VxcodeError(f"{str(root)!r} is past the limit of {MAX_IMAGES:,} images")
                yield prefix + name
