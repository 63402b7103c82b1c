"""Read a data set's annotations, and find those of an image."""

import hashlib
import os
from collections import defaultdict
from pathlib import Path

import msgspec

from vxcode_onnx.errors import VxcodeError, one_line
from vxcode_onnx.truth.coco import read_coco
from vxcode_onnx.truth.objects import ImageTruth
from vxcode_onnx.truth.voc import read_voc

MAX_BYTES = 2**30  # COCO's train2017 has 448 MB


class Annotations:
    """From a COCO JSON file, or from a VOC XML file or a folder of them."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        try:
            self.images = sorted(_read(Path(path)), key=lambda image: image.names)
        except (OSError, ValueError, RecursionError, msgspec.ValidationError) as error:
            reason = getattr(error, "strerror", None) or one_line(error)
            raise VxcodeError(f"cannot read annotations {os.fspath(path)!r}: {reason}") from None
        self._by_stem: defaultdict[str, list[tuple[int, str, ImageTruth]]] = defaultdict(list)
        for image in self.images:
            for doubt, name in enumerate(image.names):
                self._by_stem[_parts(name)[-1]].append((doubt, name, image))

    def of(self, name: str) -> ImageTruth | None:
        """The entry whose path ends as `name` does, if there is one."""
        ours = _parts(name)
        fits = []
        for doubt, theirs, image in self._by_stem.get(ours[-1], []):
            if all(a == b for a, b in zip(ours[::-1], _parts(theirs)[::-1], strict=False)):
                is_other_suffix = Path(name).suffix.lower() != Path(theirs).suffix.lower()
                fits.append(((doubt, is_other_suffix, ours != _parts(theirs)), image))
        best = [image for rank, image in fits if rank == min(rank for rank, _ in fits)]
        if len(best) > 1:
            raise VxcodeError(f"the annotations have {len(best)} entries that may be {name!r}")
        return best[0] if best else None

    def digest(self) -> str:
        """Of what they say, however the files were saved."""
        digest = hashlib.sha256(repr(self.images[0].classes).encode())
        for image in self.images:
            content = (image.names, image.size_wh, image.objects)
            digest.update(msgspec.json.encode(content, order="sorted"))
        return digest.hexdigest()


def _read(path: Path) -> list[ImageTruth]:
    if path.is_dir():
        folder = path / "Annotations" if (path / "Annotations").is_dir() else path
        files = [file for file in folder.iterdir() if file.suffix.lower() == ".xml"]
        images = read_voc([file for file in files if not file.name.startswith(".")])
    elif path.stat().st_size > MAX_BYTES:
        raise ValueError(f"the limit is {MAX_BYTES >> 30} GB")
    else:
        images = read_voc([path]) if path.suffix.lower() == ".xml" else read_coco(path)
    if not images:
        raise ValueError("expected a COCO JSON file with images, or a folder of VOC XML files")
    return images


def _parts(name: str) -> list[str]:
    """A path's folders and its stem, whichever system wrote it."""
    *folders, file = name.replace("\\", "/").split("/")
    return [*(f for f in folders if f not in ("", ".", "..")), file.rpartition(".")[0] or file]
