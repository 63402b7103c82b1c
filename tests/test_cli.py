import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image

import vxcode_onnx as vx
from toy_detector import DESCRIPTION, scene, write_toy_detector

PROMISED_KEYS = {
    *("box", "class_id", "label", "score", "method", "mode", "search", "grid", "order"),
    *("rewards", "auc", "search_auc", "passes", "seconds", "provider"),
}


@pytest.fixture
def photo(tmp_path):
    Image.fromarray(scene()).save(tmp_path / "photo.png")
    return tmp_path / "photo.png"


def test_detect(run_cli, toy_path, photo):
    status, out, _ = run_cli("detect", toy_path, photo, "--json")
    expected = {
        "box": [12, 12, 24, 24],
        "class_id": 0,
        "label": "thing",
        "score": pytest.approx(0.9),
    }
    assert (status, json.loads(out)) == (0, [expected])
    assert not Path("vxcode-out").exists()

    status, out, err = run_cli("detect", toy_path, photo)
    assert out.split() == ["0", "0.900", "thing", "[12,", "12,", "24,", "24]"]
    assert "CPUExecutionProvider" in err
    assert Image.open("vxcode-out/photo-detections.png").size == (1100, 1100)
    assert run_cli("detect", toy_path, photo, "--json", "--threshold", 0.95)[:2] == (0, "[]\n")


def test_explain_twice_loses_nothing(run_cli, toy_path, photo):
    status, out, _ = run_cli("explain", toy_path, photo, "--json")
    first = json.loads(out)
    assert status == 0
    assert [(r["mode"], r["search"]) for r in first] == [
        ("insertion", "fast"),
        ("deletion", "fast"),
    ]
    assert set(first[0]) >= PROMISED_KEYS

    [second] = json.loads(
        run_cli("explain", toy_path, photo, "--json", "--mode=deletion", "-r2", "--steps=2")[1]
    )
    assert (second["search"], second["partial"], second["auc"]) == ("exact", True, None)
    for record in [*first, second]:
        assert vx.load(record["folder"]).rewards == record["rewards"]


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ([], [0]),
        (["--detection", 2, "--detection", 1], [2, 1]),
        (["--label", "PERSON", "--all"], None),
    ],
)
def test_choosing_targets(run_cli, yolox, yolox_path, photos, choice, expected, monkeypatch):
    monkeypatch.setattr(vx.Explanation, "_repr_png_", lambda self: b"")
    photo = photos / "000000005001.jpg"
    found = yolox.detect(photo)
    options = ["--family=yolox", "--json", "--mode=deletion", "--grid=2"]
    results = json.loads(run_cli("explain", yolox_path, photo, *options, *choice)[1])
    targets = (
        [found[k] for k in expected] if expected else [d for d in found if d.label == "person"]
    )
    assert [r["box"] for r in results] == [pytest.approx(d.box, abs=0.01) for d in targets]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("nothing.onnx {photo}", "'nothing.onnx': No such file"),
        ("{photo} {photo}", "not an ONNX file"),
        ("empty {photo}", "not an ONNX file"),
        (". {photo}", "Is a directory"),
        ("{model} nothing.jpg", "'nothing.jpg': No such file"),
        ("{model} {model}", "not a JPEG"),
        ("{model} blank.png", "no detection scores 0.5"),
        ("{model} {photo} --detection 1", "no detection 1"),
        ("{model} {photo} --detection -1", "no detection -1"),
        ("{model} {photo} --label cat", "the detections are thing"),
        ("{model} {photo} --threshold 2", "threshold must be from 0 to 1"),
        ("{model} {photo} --alpha nan", "alpha must be a number from 0 to 1"),
        ("{model} {photo} --alpha 0.5 --reward class", "alpha applies"),
        ("{model} {photo} --gamma -1", "gamma must be"),
        ("{model} {photo} --grid 1000", "grid must be a whole number from 2 to 64"),
        ("{model} {photo} --steps 0", "steps must be"),
        ("{model} {photo} -r 3 --top-l 2", "top-l must be at least r"),
        ("{model} {photo} -r 2 --search fast", "has no r"),
        ("{model} {photo} -r 12", "limit of 5,000,000 passes"),
        ("{model} {photo} --budget 10", "minimum is 64"),
        ("{model} {photo} --size 200", "fixed at"),
        ("{model} {photo} --mode sideways", "'sideways' is not one of"),
        ("{model} {photo} --family unheard-of", "unknown family"),
        ("{model} {photo} --family yolox", "doesn't fit"),
        ("{model} {photo} --device abacus", "no provider 'abacus'"),
        ("{model} {photo} -o empty/results", "cannot write to"),
    ],
)
def test_bad_input_gets_one_line(run_cli, toy_path, photo, arguments, cause):
    Path("empty").touch()
    Image.fromarray(scene(None)).save("blank.png")
    words = [word.format(model=toy_path, photo=photo) for word in arguments.split()]
    status, out, err = run_cli("explain", *words)
    assert status != 0
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
    assert not Path("vxcode-out").exists()


def test_labels_stay_text(run_cli, tmp_path, photo):
    label = "../../$\\frac{[/red]\x1b[2J\n猫$"
    model = write_toy_detector(tmp_path / "toy.onnx", description=DESCRIPTION | {"labels": [label]})
    for command in (["detect"], ["explain", "--mode=deletion"]):
        status, out, err = run_cli(*command, model, photo, "-o", "deep/er/out")
        assert status == 0
        assert "\x1b" not in out + err
    [record] = tmp_path.rglob("result.json")
    assert record.parent.parent == tmp_path / "deep/er/out"
    assert vx.load(record).label == label


def test_ctrl_c_saves_a_partial_result(toy_path, photo, tmp_path):
    # Announces the 400th pass, so that the signal comes neither too early nor too late.
    program = (
        "import itertools, sys; from vxcode_onnx.cli import main, terminal; n = itertools.count();"
        "terminal._progress_lines = lambda _: lambda _: next(n) == 400 and print(flush=True);"
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler); main()"
    )
    options = ["--search=exact", "--reach=1", "--json", "-o", tmp_path / "out"]
    command = [sys.executable, "-c", program, "explain", toy_path, photo, *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        [record] = json.loads(process.stdout.read())
    assert process.returncode == 130
    saved = vx.load(tmp_path / "out")
    assert saved.partial
    assert saved.order == record["order"] != []


def test_export_keeps_an_existing_file(run_cli, photo):
    before = photo.read_bytes()
    status, _, err = run_cli("export", "detr", "-o", photo)
    assert (status, "--force" in err, photo.read_bytes()) == (1, True, before)
