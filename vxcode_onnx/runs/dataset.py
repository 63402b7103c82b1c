"""The images of a run."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.files import DEFAULT_OUT
from vxcode_onnx.images import SUFFIXES
from vxcode_onnx.results.comparison import COMPARISON
from vxcode_onnx.results.explanation import HEATMAP, RECORD
from vxcode_onnx.truth.annotations import Annotations
from vxcode_onnx.truth.objects import ImageTruth

MAX_IMAGES = 2_000_000
# Those that we may not read are listed too, so that they are reported, not passed over.
_SUFFIXES = (*SUFFIXES, ".jfif", ".gif", ".heic", ".heif", ".avif", ".jp2", ".ppm", ".pgm")


@dataclass(frozen=True)
class Dataset:
    root: Path
    images: dict[str, ImageTruth | None]  # by path below the root, in order
    unreadable: dict[str, str]  # folders, with the reason


def open_dataset(
    path: Path, annotations: Annotations | None, note: Callable[[str], None]
) -> Dataset:
    if (path / "JPEGImages").is_dir():
        path = path / "JPEGImages"  # VOC's other folders hold masks
    unreadable: dict[str, str] = {}
    if path.is_dir():
        root, names = path, sorted(_image_names(path, unreadable))
    elif path.is_file() and path.name.lower().endswith(_SUFFIXES):
        root, names = path.parent, [path.name]
    else:
        raise VxcodeError(f"IMAGES, after MODEL, is a folder or an image; {str(path)!r} is neither")
    if not names:
        reason = next(iter(unreadable.values()), "it holds no JPEG, PNG, WebP, TIFF or BMP file")
        raise VxcodeError(f"there is no image in {str(path)!r}: {reason}")
    if annotations is None:
        return Dataset(root, dict.fromkeys(names), unreadable)
    images = _annotated(names, annotations)
    if not images:
        raise VxcodeError(
            f"no image in {str(path)!r} is annotated: it has {names[0]!r}, "
            f"and the annotations {annotations.images[0].names[0]!r}"
        )
    if len(images) < max(len(names), len(annotations.images)):
        note(
            f"images: {len(names):,} in the folder, {len(annotations.images):,} in the "
            f"annotations; using the {len(images):,} in both"
        )
    crowds = [each.is_crowd for truth in images.values() for each in truth.objects]
    if 2 * sum(crowds) > len(crowds):
        note("warning: most objects have iscrowd = 1, so they can be neither found nor missed")
    return Dataset(root, {**images}, unreadable)


def _annotated(names: list[str], annotations: Annotations) -> dict[str, ImageTruth]:
    """An entry goes to the image that fits it best."""
    claims = defaultdict(list)
    for name in names:
        if found := annotations.find(name):
            claims[id(found[1])].append((found[0], name, found[1]))
    images = {}
    for rivals in claims.values():
        (doubt, name, truth), *others = sorted(rivals, key=lambda claim: claim[:2])
        if others and others[0][0] == doubt:
            raise VxcodeError(
                f"the annotations of {truth.names[0]!r} fit both {name!r} and {others[0][1]!r}; "
                "pass the folder that they describe"
            )
        images[name] = truth
    return dict(sorted(images.items()))


def _image_names(root: Path, unreadable: dict[str, str]) -> Iterator[str]:
    """Without hidden files, and without our own pictures."""

    def skip(error: OSError) -> None:
        unreadable[os.path.relpath(error.filename, root)] = f"cannot list it: {error.strerror}"

    count, visited = 0, set()
    for folder, inside, files in os.walk(root, onerror=skip, followlinks=True):
        real = os.path.realpath(folder)  # links may form a loop
        if real in visited or {RECORD, HEATMAP} <= set(files) or COMPARISON in files:
            inside.clear()
            continue
        visited.add(real)
        inside[:] = sorted(n for n in inside if not n.startswith(".") and n != DEFAULT_OUT.name)
        prefix = "".join(f"{part}/" for part in Path(folder).relative_to(root).parts)
        for name in files:
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                if (count := count + 1) > MAX_IMAGES:
                    raise VxcodeError(f"{str(root)!r} is past the limit of {MAX_IMAGES:,} images")
                yield prefix + name
