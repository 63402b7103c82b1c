"""One HTML file that shows stored results, and needs no network."""

import base64
import hashlib
import json
import string
from collections.abc import Callable
from importlib import resources
from pathlib import Path
from typing import Any

from vxcode_onnx.errors import VxcodeError
from vxcode_onnx.files import check_writable, replace_file
from vxcode_onnx.results.explanation import PHOTO
from vxcode_onnx.results.loading import load_record, result_folders, with_saliency
from vxcode_onnx.results.report.entries import describe, heat_colours, shrunken_photo

MAX_RESULTS = 20_000
_MARK = b"<!doctype html>\n<!-- vxcode report -->"


def write_report(
    folder: Path, path: Path | None, progress: Callable[[float], None]
) -> tuple[Path, int]:
    """Returns the file, and how many explanations it shows."""
    results = result_folders(folder)
    if len(results) > MAX_RESULTS:
        raise VxcodeError(f"{len(results):,} results are past a report's limit of {MAX_RESULTS:,}")
    home = folder if folder.is_dir() else folder.parent
    path = path / "report.html" if path and path.is_dir() else path or home / "report.html"
    check_writable(path.parent)
    if path.exists():
        with path.open("rb") as file:
            if file.read(len(_MARK)) != _MARK:
                raise VxcodeError(f"{str(path)!r} exists, and is not a report; pass another -o")

    side = 960 if len(results) <= 100 else 512  # photos are most of the file
    numbers: dict[bytes, int] = {}
    photos: list[str] = []
    entries = []
    for result in results:
        digest = hashlib.sha256((result / PHOTO).read_bytes()).digest()
        if digest not in numbers:
            numbers[digest] = len(photos)
            photos.append(base64.b64encode(shrunken_photo(result / PHOTO, side)).decode())
        entry = describe(with_saliency(load_record(result), result))
        entries.append(entry | {"photo": numbers[digest]})
        progress(len(entries) / len(results))
    data = {"title": home.resolve().name, "colours": heat_colours(), "entries": entries}
    replace_file(path, _page(data, photos).encode())
    return path, len(entries)


def _page(data: dict[str, Any], photos: list[str]) -> str:
    def asset(name: str) -> str:
        return resources.files(__name__).joinpath(name).read_text("utf-8")

    script = asset("draw.js") + asset("page.js")
    return string.Template(asset("page.html")).substitute(
        style=asset("page.css"),
        # Users' text is only ever here, where nothing but "<" could end it.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
        photos="".join(f'<script type="text/plain" class="photo">{p}</script>\n' for p in photos),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
