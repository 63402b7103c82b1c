"""Runs and reports at scale: workers, memory, start-up, and opening a large report."""

import dataclasses
import json
import os
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from cases import MODELS, PHOTOS, remembered, table
from PIL import Image
from playwright.sync_api import sync_playwright
from processes import VXCODE, run_process

from vxcode_onnx.files import RUN_JOURNAL
from vxcode_onnx.results.explanation import PHOTO, RECORD
from vxcode_onnx.runs.folder import RunFolder, Survey

_YOLOX = [MODELS["yolox-nano"][0], "--family=yolox"]
_QUICK = ["--per-image=1", "--threshold=0.1", "--mode=deletion", "--grid=4"]


def _run(images: Path, out: Path, *more: object) -> dict[str, Any]:
    measured = run_process([VXCODE, "run", *_YOLOX, images, "-o", out, "--json", *more])
    return {**json.loads(measured.pop("output")), **measured}


def _linked_photos(folder: Path, count: int) -> Path:
    photos = sorted(PHOTOS.glob("*.jpg"))
    folder.mkdir()
    for number in range(count):
        (folder / f"{number:05}.jpg").symlink_to(photos[number % len(photos)].resolve())
    return folder


def workers(device: str) -> str:
    def measure(count: int) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as out:
            options = ("--limit=12", "--per-image=1", "--threads=1", f"--device={device}")
            return _run(PHOTOS, Path(out), *options, f"--workers={count}")

    runs = [remembered(f"{device}/workers-{n}", lambda n=n: measure(n)) for n in (1, 2)]  # type: ignore[misc]
    rows = [
        [count, run["new"], f"{run['wall']:.1f}", f"{runs[0]['wall'] / run['wall']:.2f}×"]
        for count, run in enumerate(runs, 1)
    ]
    return table(
        "Single-thread workers, YOLOX-nano",
        ["Workers", "Explanations", "Seconds", "Throughput"],
        rows,
    )


def memory(device: str) -> str:
    def measure() -> list[list[object]]:
        with tempfile.TemporaryDirectory() as name:
            rows: list[list[object]] = []
            for count in (20, 200):
                images = _linked_photos(Path(name, f"images-{count}"), count)
                run = _run(images, Path(name, f"out-{count}"), *_QUICK, f"--device={device}")
                rows.append([f"`run`, {count} images", f"{run['peak_mb']:.0f}"])
            for masks in (500, 5000):
                options = ("--method=drise", f"--masks={masks}", f"--device={device}", "-o", name)
                run = run_process([VXCODE, "explain", *_YOLOX, images / "00000.jpg", *options])
                rows.append([f"D-RISE, {masks:,} masks", f"{run['peak_mb']:.0f}"])
            return rows

    return table("Memory, YOLOX-nano", ["", "Peak MB"], remembered(f"{device}/memory", measure))


def many_images(device: str, count: int = 50_000) -> str:
    def measure() -> list[list[object]]:
        with tempfile.TemporaryDirectory() as name:
            images, out = _linked_photos(Path(name, "images"), count), Path(name, "out")
            options = (*_QUICK, f"--device={device}")
            start = _run(images, out, *options, "--limit=1")
            _pretend_all_but_the_last_is_done(images, out)
            resumed = _run(images, out, *options)
            if (resumed["new"], resumed["earlier"]) != (1, count - 1):
                raise SystemExit(f"the run didn't resume: {resumed}")
            return [
                ["Start", f"{start['wall']:.1f}"],
                ["Resume at the last image", f"{resumed['wall']:.1f}"],
            ]

    title = f"A run over {count:,} images, to its next saved result"
    return table(title, ["", "Seconds"], remembered(f"{device}/many-images", measure))


def _pretend_all_but_the_last_is_done(images: Path, out: Path) -> None:
    first = msgspec.json.decode((out / RUN_JOURNAL).read_bytes(), type=Survey)
    folder = RunFolder(out)
    for path in sorted(images.iterdir())[1:-1]:
        status = path.stat()
        survey = dataclasses.replace(
            first, image=path.name, stamp=(status.st_size, status.st_mtime_ns)
        )
        folder.add_survey(survey)
        result = out / survey.result_name(first.choices[0], "deletion")
        result.mkdir()
        (result / RECORD).touch()


def large_report(count: int = 1000) -> str:
    def measure() -> list[list[object]]:
        with tempfile.TemporaryDirectory() as name:
            few, many = Path(name, "few"), Path(name, "many")
            _run(PHOTOS, few, "--limit=5", "--per-image=1", "--device=cpu")
            sources = sorted(record.parent for record in few.glob(f"*/{RECORD}"))
            for number in range(count):
                source, copy = sources[number % len(sources)], many / f"{number:04}"
                copy.mkdir(parents=True)
                os.link(source / RECORD, copy / RECORD)
                if number % 2:
                    os.link(many / f"{number - 1:04}" / PHOTO, copy / PHOTO)
                else:  # each pair has a photo of its own, as in a run with one target an image
                    pixels = np.roll(np.asarray(Image.open(source / PHOTO)), number, axis=1)
                    Image.fromarray(pixels).save(copy / PHOTO, compress_level=0)
            written = run_process([VXCODE, "report", many])["wall"]
            page = many / "report.html"
            return [
                [
                    f"{written:.0f}",
                    f"{page.stat().st_size / 2**20:.0f}",
                    f"{_seconds_to_open(page):.2f}",
                ]
            ]

    header = ["Seconds to write", "MB", "Seconds to open"]
    return table(f"A report of {count:,} explanations", header, remembered("report", measure))


def _seconds_to_open(path: Path) -> float:
    """Until the last card of the first page is drawn."""
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        started = time.perf_counter()
        page.goto(path.as_uri())
        page.locator(".card:last-child canvas[width]").wait_for()
        return time.perf_counter() - started
