"""Read a data set's annotations, and find those of an image."""

import os
from collections import defaultdict
from pathlib import Path

import msgspec

from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.truth.coco import read_coco
from vxcode_onnx.truth.objects import ImageTruth
from vxcode_onnx.truth.voc import read_voc

MAX_BYTES = 2**30  # COCO's train2017 has 448 MB
_Parts = tuple[str, ...]
_Entry = tuple[int, str, ImageTruth]  # how doubtful its name is, its suffix, and itself


class Annotations:
    """From a COCO JSON file, or from a VOC XML file or a folder of them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        try:
            self.images = sorted(_read(Path(path)), key=lambda image: image.names)
        except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
            reason = getattr(error, "strerror", None) or one_line(error)
            raise VxcodeError(f"cannot read annotations {os.fspath(path)!r}: {reason}") from None
        self._by_path: defaultdict[_Parts, list[_Entry]] = defaultdict(list)
        self._by_ending: defaultdict[_Parts, list[_Entry]] = defaultdict(list)
        for image in self.images:
            for doubt, name in enumerate(image.names):
                parts, entry = _parts(name), (doubt, _suffix(name), image)
                self._by_path[parts].append(entry)
                for start in range(1, len(parts)):
                    self._by_ending[parts[start:]].append(entry)

    def of(self, image: str | os.PathLike[str]) -> ImageTruth:
        """The entry for an image file. As much of its path counts as the entries have."""
        parts = Path(image).absolute().parts
        names = ("/".join(parts[start:]) for start in range(len(parts)))
        if found := next(filter(None, map(self.find, names)), None):
            return found[1]
        raise VxcodeError(f"the annotations have no entry for {parts[-1]!r}")

    def find(self, name: str) -> tuple[tuple[int, ...], ImageTruth] | None:
        """The entry whose path is the end of `name`, or ends in it, and how doubtful that is."""
        ours, fits = _parts(name), defaultdict(list)
        groups = [self._by_path.get(ours[start:], []) for start in range(len(ours))]
        for distance, group in enumerate([*groups, self._by_ending.get(ours, [])]):
            for doubt, suffix, image in group:
                fits[doubt, int(suffix != _suffix(name)), distance].append(image)
        if not fits:
            return None
        best, *others = fits[min(fits)]
        if others:
            raise VxcodeError(
                f"the annotations have {1 + len(others)} entries that may be {name!r}"
            )
        return min(fits), best


def _read(path: Path) -> list[ImageTruth]:
    if path.is_dir():
        folder = path / "Annotations" if (path / "Annotations").is_dir() else path
        files = [file for file in folder.rglob("[!.]*") if file.suffix.lower() == ".xml"]
        images = read_voc(folder, files)
        if not images and (other := next(path.glob("*.json"), None)):
            raise ValueError(f"it holds no VOC XML; for COCO, name the file, as in {str(other)!r}")
    elif path.stat().st_size > MAX_BYTES:
        raise ValueError(f"the limit is {MAX_BYTES >> 30} GB")
    else:
        is_voc = path.suffix.lower() == ".xml"
        images = read_voc(path.parent, [path]) if is_voc else read_coco(path)
    if not images:
        raise ValueError("expected a COCO JSON file with images, or a folder of VOC XML files")
    return images


def _suffix(name: str) -> str:
    return name.rpartition(".")[2].lower()


def _parts(name: str) -> _Parts:
    """A path's folders and its stem, whichever system wrote it."""
    *folders, file = name.replace("\\", "/").split("/")
    return *(f for f in folders if f not in ("", ".", "..")), file.rpartition(".")[0] or file
