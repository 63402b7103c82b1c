"""`vxcode run` in one process, and `vxcode evaluate`."""

import csv
import errno
import io
import json
import os
import shutil
from pathlib import Path

import pytest
from PIL import Image

import vxcode_onnx as vx
from toy_dataset import stored, write_dataset, write_images
from toy_detector import DESCRIPTION, scene, write_toy_detector
from vxcode_onnx.runs.folder import open_folder


@pytest.fixture
def run(run_cli, toy_path):
    def command(*more, model=toy_path, out="out"):
        status, text, error = run_cli("run", model, "images", "-o", out, "--json", *more)
        return status, json.loads(text or "null"), error

    return command


def test_a_run_resumes_and_goes_further(run):
    write_images(Path("images"), 3)
    assert run("--limit=1")[1]["new"] == 2
    first = {path: path.stat().st_ino for path in Path("out").glob("*/*")}
    status, tally, _ = run("--limit=2")
    assert (status, tally["new"], tally["earlier"], tally["targets"]) == (0, 2, 2, 2)
    assert all(path.stat().st_ino == inode for path, inode in first.items())
    assert sorted(vx.load(f).image for f in Path("out").glob("*-deletion")) == ["00.png", "01.png"]


def test_a_change_is_noticed_and_nothing_is_mixed(run, tmp_path):
    write_dataset(Path("images"))
    run("--limit=1", "--mode=deletion")
    before = stored(Path("out"))
    other = write_toy_detector(tmp_path / "other.onnx", top=0.8)
    for status, _, error, cause in [
        (*run("--mode=deletion", model=other), "model was"),
        (*run("--mode=deletion", "--fill=blur"), "fill was black, is blur"),
        (*run("--mode=deletion", "--threshold=0.6"), "threshold was 0.5"),
        (*run("--mode=deletion", "--annotations=images/truth.json"), "annotations was False"),
    ]:
        assert (status, cause in error, error.count("\n")) == (1, True, 1)
    os.utime("images/00.png", (0, 0))  # as a copy would
    assert run("--limit=1", "--mode=deletion")[0] == 0
    Image.fromarray(scene((60, 60))).save("images/00.png")
    assert "'00.png', which has changed" in run("--mode=deletion")[2]
    manifest = Path("out/run.json")
    manifest.write_text(manifest.read_text().replace("CPU", "CUDA"))
    assert "provider was CUDA" in run("--mode=deletion")[2]
    manifest.unlink()
    assert "not a run's" in run("--mode=deletion")[2]
    assert stored(Path("out")) == before


def test_a_run_takes_in_no_other_results(run, run_cli, toy_path):
    write_images(Path("images/val"), 1)
    run("--mode=deletion", "--label=thing")
    assert run("--mode=deletion", "--label=THING")[1]["earlier"] == 1
    again = run_cli("run", toy_path, "images/val", "-o", "out", "--mode=deletion", "--label=thing")
    assert "not among these images" in again[2]
    assert "holds a run" in run_cli("explain", toy_path, "images/val/00.png", "-o", "out")[2]
    for folder in ("out", "out/mine"):
        with pytest.raises(vx.VxcodeError, match="holds a run"):
            vx.load("out").save(folder)


def test_annotations_may_be_mended_where_there_is_no_result(run):
    content = write_dataset(Path("images"))

    def run_with(image, **changes):
        entries = [
            *content["annotations"],
            content["annotations"][0] | {"image_id": image} | changes,
        ]
        Path("truth.json").write_text(json.dumps(content | {"annotations": entries}))
        return run("--annotations=truth.json", "--mode=deletion")

    status, tally, _ = run_with(1, segmentation={"size": [5, 5], "counts": [25]})
    assert (status, tally["new"], list(tally["failures"])) == (3, 1, ["01.png"])
    assert run_with(1)[1]["new"] == 1
    assert "has other annotations now" in run_with(1, bbox=[1, 1, 5, 5])[2]


def test_a_bad_image_is_recorded_skipped_and_tried_again(run):
    good = (write_images(Path("images"), 2) / "00.png").read_bytes()
    Path("images/00.png").write_bytes(good[:60])
    Path("images/._01.png").write_bytes(b"a Mac's side file")
    status, tally, error = run("--mode=deletion", out="images/out")
    assert (status, tally["new"], "skipped '00.png'" in error) == (3, 1, True)
    assert "truncated" in json.loads(Path("images/out/failures.json").read_text())["00.png"]
    Path("images/00.png").write_bytes(good)
    status, tally, _ = run("--mode=deletion", out="images/out")
    assert (status, tally["new"], tally["images"]) == (0, 1, 2)  # and none of its own pictures
    assert not Path("images/out/failures.json").exists()


def test_a_folder_in_use_is_refused(run):
    write_images(Path("images"), 1)
    with open_folder(Path("out")):
        assert "another run is writing" in run()[2]


def test_a_full_disk_leaves_no_corrupt_result(run, monkeypatch):
    write_images(Path("images"), 2)
    run("--mode=deletion", out="whole")
    for files_that_fit in (0, 3, 7):
        room = iter(range(files_that_fit))

        def fsync(descriptor, room=room):
            if next(room, None) is None:
                os.ftruncate(descriptor, 10)
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            status, _, error = run("--mode=deletion")
        assert (status, "No space left" in error) == (1, True)
        assert all(vx.load(folder) for folder in Path("out").iterdir() if folder.is_dir())
    journal = Path("out/images.jsonl")
    journal.write_bytes(journal.read_bytes()[:-9])
    assert run("--mode=deletion")[1]["new"] == 1
    assert stored(Path("out")) == stored(Path("whole"))


def test_baselines_resume_to_the_same_results(run):
    write_images(Path("images"), 1)
    options = ("--method=drise", "--masks=20", "--curve-steps=4")
    run(*options)
    whole = stored(Path("out"))
    shutil.rmtree(next(Path("out").glob("*-deletion")))
    assert run(*options)[1]["new"] == 1
    assert stored(Path("out")) == whole


def test_picks_and_their_evaluation(run, run_cli):
    write_dataset(Path("images"))
    truth = "--annotations=images/truth.json"
    run(truth, "--pick=false-positive", "--mode=deletion", out="false")
    assert [(r["image"], r["truth"]["kind"]) for r, _ in stored(Path("false")).values()] == [
        ("01.png", "false-positive")
    ]
    assert run(truth, "--pick=true-positive", "--pick=missed")[1]["new"] == 3
    found = json.loads(run_cli("evaluate", "out", "--json")[1])
    hit, missed = found["detections"]
    assert (hit["image"], hit["kind"], hit["size"]) == ("00.png", "true-positive", "small")
    # Deleting the marker is all that it takes, and that lies outside the box.
    assert (hit["context_reliance"], hit["pointing_mask"], hit["centre_mask"]) == (1, False, True)
    assert hit["overall"] == pytest.approx(253 / 256 - 0.5 / 256)
    assert (missed["image"], missed["kind"], missed["seen"]) == ("02.png", "missed", False)
    means = {(g["by"], g["name"]): g["metrics"]["insertion"]["mean"] for g in found["groups"]}
    assert (means["class", "thing"], means["missed class", "thing"]) == (hit["insertion"], 0)
    table = run_cli("evaluate", "out")[1]
    assert "size: small" in table
    assert hit["folder"] in table


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--pick=missed"], "needs --annotations"),
        (["--label=thong"], "no class 'thong'"),
        (["--annotations=nowhere.json"], "No such file"),
        (["--max-score=0.2"], "which must rise"),
        (["--workers=2", "--scheduler=127.0.0.1:1"], "not both"),
    ],
)
def test_a_bad_run_says_why(run, options, cause):
    write_images(Path("images"), 1)
    status, _, error = run(*options)
    assert (status > 0, cause in error, error.count("\n")) == (True, True, 1)


def test_results_of_different_settings_are_not_averaged(run_cli, toy_path):
    photo = write_images(Path("images"), 1) / "00.png"
    for reward in ("detection", "box-position"):
        run_cli("explain", toy_path, photo, "--mode=deletion", "--reward", reward)
    assert "differ in reward" in run_cli("evaluate", "vxcode-out")[2]
    for size in ([], ["--size=96"]):
        run_cli("explain", toy_path, photo, "--mode=deletion", "-o", "sizes", *size)
    assert "differ in size" in run_cli("evaluate", "sizes")[2]


@pytest.mark.parametrize("label", ["=1+1", "../../[red]up"])
def test_names_stay_text_and_stay_inside(run, run_cli, tmp_path, label):
    model = write_toy_detector(tmp_path / "toy.onnx", description=DESCRIPTION | {"labels": [label]})
    name = '@"a", b\'s\n.png'
    (write_images(Path("images"), 1) / "00.png").rename(Path("images", name))
    run("--mode=deletion", model=model, out="deep/out")
    assert [path.parts[:2] for path in Path().rglob("result.json")] == [("deep", "out")]
    [row] = csv.DictReader(io.StringIO(run_cli("evaluate", "deep/out", "--csv", "--ranking")[1]))
    assert (row["label"], row["image"]) == (label.replace("=", "'="), f"'{name}")
    assert ",=" not in run_cli("evaluate", "deep/out", "--csv")[1]
    assert f"class: {label}" in run_cli("evaluate", "deep/out")[1]
