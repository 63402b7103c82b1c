"""Each family's documented layout, on graphs whose outputs are constants.

The photo is 200 × 100, and every model sees one object in its right half.
"""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from PIL import Image

import vxcode_onnx as vx
from conftest import ROOT
from toy_detector import DESCRIPTION, OBJECT_CELLS, scene, write_toy_detector

PHOTO = np.full((100, 200, 3), (255, 102, 0), np.uint8)
SQUARE = {"images": ("float32", [1, 3, 64, 64])}
ULTRALYTICS = {"names": "{0: 'a', 1: \"it's\"}", "stride": "32", "task": "detect"}
UNIT, IMAGENET = (1, 0.4, 0), (2.2489, -0.25, -1.8044)
LOGIT = np.log(0.8 / 0.2)


def write_model(folder, inputs, outputs, metadata=None, files=None):
    def declare(name, dtype, shape):
        return helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape
        )

    arrays = {name: np.asarray(values) for name, values in outputs.items()}
    arrays = {n: a.astype(np.float32) if a.dtype == np.float64 else a for n, a in arrays.items()}
    graph = helper.make_graph(
        [
            helper.make_node("Constant", [], [n], value=numpy_helper.from_array(a))
            for n, a in arrays.items()
        ],
        "constant",
        [declare(name, *signature) for name, signature in inputs.items()],
        [declare(name, array.dtype, array.shape) for name, array in arrays.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(model, metadata or {})
    onnx.save(model, folder / "model.onnx")
    for name, text in (files or {}).items():
        (folder / name).write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    return folder / "model.onnx"


def rows(row, count):
    """The row, and then zeros."""
    return np.pad(np.array([[row]], np.float32), [(0, 0), (0, count - 1), (0, 0)])


PIPELINE = [
    {"type": "LoadImageFromFile"},
    {"type": "Resize", "keep_ratio": True, "size": [64, 64]},
    {"type": "Pad", "size": [64, 64], "pad_val": {"img": [114, 114, 114]}},
    {"type": "Normalize", "mean": [0, 2, 5], "std": [1, 10, 10], "to_rgb": False},
    {"type": "Pad", "size_divisor": 32},
]
INFER_CFG = """
Preprocess:
- {type: Resize, interp: 2, keep_ratio: false, target_size: [64, 96]}
- {type: NormalizeImage, mean: [0.5, 0.5, 0.5], std: [2, 2, 2], norm_type: none}
- {type: Permute}
label_list: [a, b]
"""
PADDLE = {"image": ("float32", ["N", 3, 64, 96]), "scale_factor": ("float32", ["N", 2])}
MMDEPLOY = {"dets": rows([32, 0, 64, 32, 0.8], 2), "labels": [[1, -1]]}
CASES = {
    "yolov5": (
        SQUARE,
        {"out": rows([48, 32, 32, 32, 0.8, 0, 1], 252)},
        {"names": "['a', 'b']", "stride": "32"},
        None,
        UNIT,
    ),
    "yolov8": (
        {"images": ("float16", [1, 3, 64, 64])},
        {"out": rows([48, 32, 32, 32, 0, 0.8, 9, 9, 9], 84).transpose(0, 2, 1).astype("f2")},
        ULTRALYTICS | {"task": "pose"},
        None,
        UNIT,
    ),
    "yolo-end-to-end": (
        SQUARE,
        {"out": rows([32, 16, 64, 48, 0.8, 1], 300)},
        ULTRALYTICS,
        None,
        UNIT,
    ),
    "rt-detr": (
        SQUARE | {"orig_target_sizes": ("int64", ["N", 2])},
        {"labels": [[1, 0]], "boxes": rows([32, 0, 64, 64], 2), "scores": [[0.8, 0.1]]},
        None,
        None,
        UNIT,
    ),
    "ultralytics-rt-detr": (
        SQUARE,
        {"out": rows([0.75, 0.5, 0.5, 1, 0, 0.8, 0], 300)},
        ULTRALYTICS | {"names": "['a', 'b', 'c']", "stands in for the operator": "GridSample"},
        None,
        UNIT,
    ),
    "rf-detr": (
        SQUARE,
        {"dets": rows([0.75, 0.5, 0.5, 1], 1), "labels": [[[-9, LOGIT]]]},
        None,
        None,
        IMAGENET,
    ),
    "tensorflow": (
        {"image_tensor:0": ("uint8", ["N", "H", "W", 3])},
        {
            "num_detections:0": [1.0],
            "detection_classes:0": [[1.0, 1]],
            "detection_boxes:0": rows([0, 0.5, 1, 1], 2),
            "detection_scores:0": [[0.8, 0]],
        },
        None,
        None,
        (255, 102, 0),
    ),
    "mmdeploy": (
        {"input": ("float32", ["N", 3, "H", "W"])},
        MMDEPLOY,
        None,
        {"pipeline.json": json.dumps({"pipeline": {"tasks": [{"transforms": PIPELINE}]}})},
        (0, 10, 25),
    ),
    "paddle": (
        PADDLE,
        {"a": [[1, 0.8, 48, 0, 96, 64]], "b": [1]},
        None,
        {"infer_cfg.yml": INFER_CFG},
        UNIT,
    ),
}
NAMED_CASES = {
    "yolox-decoded": (
        SQUARE,
        {"out": rows([48, 16, 32, 32, 0.8, 0, 1], 84)},
        None,
        None,
        (0, 102, 255),
    ),
    "mmdeploy-rtmdet": (SQUARE, MMDEPLOY, None, None, (-1.8044, -0.25, 2.2489)),
    "mmdeploy-faster-rcnn": (
        SQUARE,
        MMDEPLOY | {"dets": rows([32, 0, 64, 64, 0.8], 2)},
        None,
        None,
        IMAGENET,
    ),
    "pp-yoloe": (PADDLE, {"a": [[[48.0, 0, 96, 64]]], "b": [[[0], [0.8]]]}, None, None, UNIT),
    "zoo-faster-rcnn": (
        {"image": ("float32", [3, "H", "W"])},
        {"6379": [[666.5, 0, 1333, 666]], "6381": [1], "6383": [0.8]},
        None,
        None,
        (-102.9801, -13.9465, 132.2283),
    ),
}


@pytest.mark.filterwarnings("ignore:using slower")  # a constant graph has nothing to optimise
@pytest.mark.parametrize("family", [*CASES, *NAMED_CASES])
def test_reads_each_layout(family, tmp_path, run_cli):
    *model, pixel = (CASES | NAMED_CASES)[family]
    path, flag = write_model(tmp_path, *model), family if family in NAMED_CASES else None
    if flag:
        with pytest.raises(vx.VxcodeError, match=f"--family {family}"):
            vx.Detector(path)
    detector = vx.Detector(path, family=flag, device="cpu")
    assert detector.description.family == family
    [found] = detector.detect(PHOTO)
    assert [*found.box, found.class_id, found.score] == pytest.approx(
        [100, 0, 200, 100, 1, 0.8], abs=1e-3
    )

    frame = detector.frame(PHOTO)
    tensor, y = detector.tensor(frame.pixels, frame)[0], frame.offset_xy[1]
    assert (tensor[y, 0] if family == "tensorflow" else tensor[:, y, 0]) == pytest.approx(
        pixel, abs=1e-3
    )
    result = vx.explain(detector, PHOTO, found, grid=2)
    assert result.rewards == pytest.approx([1] * 5, abs=1e-3)

    # What `inspect` prints is a description that means the same.
    (tmp_path / "spec.toml").write_text(
        run_cli("inspect", path, *["--family", family] * bool(flag))[1]
    )
    assert vx.Detector(path, spec=tmp_path / "spec.toml").description == detector.description


def test_a_second_pad_keeps_the_letterbox_colour(tmp_path):
    detector = vx.Detector(write_model(tmp_path, *CASES["mmdeploy"][:4]))
    frame = detector.frame(PHOTO)
    assert detector.tensor(frame.pixels, frame)[0, :, -1, 0] == pytest.approx([114, 11.2, 10.9])


@pytest.mark.parametrize(
    ("family", "cause"),
    [("yolox-decoded", "aren't in pixels"), ("ultralytics-rt-detr", "not ultra")],
)
def test_yolox_under_the_wrong_flag_is_refused(yolox_path, photos, family, cause):
    with pytest.raises(vx.VxcodeError, match=cause):
        vx.Detector(yolox_path, family=family).detect(photos / "000000025560.jpg")


def test_class_ids_are_not_read_as_probabilities(tmp_path):
    outputs = {
        "out": np.tile([[[0.5, 0.5, 0.2, 0.2, 0.1, 1], [0.5, 0.5, 0.2, 0.2, 0.1, 0]]], (1, 150, 1))
    }
    with pytest.raises(vx.VxcodeError, match="only 0s and 1s"):
        vx.Detector(write_model(tmp_path, SQUARE, outputs), family="ultralytics-rt-detr").detect(
            PHOTO
        )


def test_a_forgotten_background_is_noticed(shared, photos, tmp_path):
    text = (ROOT / "models" / "ultraface.toml").read_text()
    (tmp_path / "spec.toml").write_text(text.replace(', background = "first"', ""))
    detector = vx.Detector(shared / "data/models/version-RFB-320.onnx", spec=tmp_path / "spec.toml")
    with pytest.raises(vx.VxcodeError, match="check `background`"):
        detector.detect(photos / "000000025603.jpg")


def test_extra_inputs_get_the_resized_size(tmp_path):
    inputs = PADDLE | {"im_shape": ("float32", ["N", 2])}
    detector = vx.Detector(write_model(tmp_path, inputs, *CASES["paddle"][1:4]))
    frame, edges = detector.frame(PHOTO), np.array([0, 1])
    extras = detector.variants(frame, frame.pixels, (edges, edges)).extras
    assert {name: x.tolist() for name, x in extras.items()} == {
        "scale_factor": [[1, 1]],
        "im_shape": [[64, 96]],
    }


@pytest.mark.parametrize(
    ("outputs", "metadata", "files", "cause"),
    [
        ({"out": np.zeros((1, 1000))}, None, None, "looks like a classifier"),
        ({"out": np.zeros((1, 9))}, ULTRALYTICS | {"task": "classify"}, None, "is a classifier"),
        ({"out": np.zeros((1, 7, 84))}, ULTRALYTICS | {"task": "obb"}, None, "'obb' model"),
        (
            {"out": np.zeros((1, 6, 84))},
            ULTRALYTICS | {"names": "print(1)"},
            None,
            "not a plain value",
        ),
        ({"out": np.zeros((1, 300, 6))}, None, None, "--family yolo-end-to-end or --family ultra"),
        ({"out": np.zeros((1, 6, 84))}, None, None, "--family yolov8, or --spec"),
        ({"out": np.zeros((1, 9, 4, 4))}, None, None, "vxcode inspect"),
        (
            {"logits": np.zeros((1, 9, 3)), "pred_boxes": np.zeros((1, 9, 4))},
            None,
            None,
            "--family detr or",
        ),
        (MMDEPLOY, None, {"pipeline.json": '{"pipeline": []}'}, "cannot read model"),
        (MMDEPLOY, None, {"pipeline.json": "{"}, "pipeline.json"),
    ],
)
def test_nothing_is_guessed(tmp_path, outputs, metadata, files, cause):
    with pytest.raises(vx.VxcodeError, match=cause):
        vx.Detector(write_model(tmp_path, SQUARE, outputs, metadata, files))


@pytest.mark.parametrize(
    ("row", "cause"),
    [([0.5, 0.2, 1, 0.7, 0.8, 1], "one pixel wide"), ([8, 8, 40, 40, 0.8, 0.3], "whole class id")],
)
def test_the_wrong_family_is_noticed(tmp_path, row, cause):
    path = write_model(tmp_path, {"x": ("float32", [1, 3, 64, 64])}, {"out": rows(row, 300)})
    with pytest.raises(vx.VxcodeError, match=cause):
        vx.Detector(path, family="yolo-end-to-end").detect(scene())


def test_a_truncated_model(tmp_path, toy_path):
    (tmp_path / "half.onnx").write_bytes(toy_path.read_bytes()[:300])
    with pytest.raises(vx.VxcodeError, match="truncated"):
        vx.Detector(tmp_path / "half.onnx")


def test_inspects_guess_must_be_checked_before_use(tmp_path, run_cli):
    model = write_toy_detector(tmp_path / "toy.onnx", description=None)
    Image.fromarray(scene()).save("photo.png")
    status, out, _ = run_cli("inspect", model)
    assert status == 0
    assert "# input:    image [?, 3, 96, 96] float32" in out
    assert "# batching: yes" in out
    (tmp_path / "spec.toml").write_text(out)
    assert "still a guess" in run_cli("detect", model, "photo.png", "--spec=spec.toml")[2]
    (tmp_path / "spec.toml").write_text(out.replace("unchecked = true", ""))
    assert "[12, 12, 24, 24]" in run_cli("detect", model, "photo.png", "--spec=spec.toml")[1]


def test_a_description_needs_one_kind_of_scores(tmp_path):
    path = write_toy_detector(tmp_path / "toy.onnx", description=DESCRIPTION | {"scores": {}})
    with pytest.raises(vx.VxcodeError, match="either"):
        vx.Detector(path)


def toy_adapter(normalise):
    return vx.Adapter(
        resize=lambda image: image[::2, ::2],
        normalise=lambda pixels: normalise(pixels.transpose(2, 0, 1)),
        decode=lambda outputs, size_wh: vx.Proposals(outputs["boxes"][0], outputs["scores"][0]),
        labels=["thing"],
    )


def test_own_functions_do_what_a_description_does(toy, toy_path):
    image = scene().repeat(2, axis=0).repeat(2, axis=1)
    adapted = vx.Detector(toy_path, spec=toy_adapter(lambda pixels: pixels / 255))
    result, expected = (vx.explain(d, image, d.detect(image)[0]) for d in (adapted, toy))
    assert (result.box, result.order, result.rewards) == (
        expected.box,
        expected.order,
        expected.rewards,
    )


def test_masking_comes_before_a_normalisation_that_sees_the_whole_image(toy_path):
    """Scaled by its own maximum, a dim image is restored once the brighter square is deleted."""
    image = scene()
    image[90:, 90:], image[:90] = 255, image[:90] // 2
    image = image.repeat(2, axis=0).repeat(2, axis=1)
    adapted = vx.Detector(toy_path, spec=toy_adapter(lambda pixels: pixels / max(pixels.max(), 1)))
    target = adapted.detect(image, threshold=0.1)[0]
    result = vx.explain(adapted, image, target, reward=lambda found, _: found.probabilities.max())
    assert set(result.order[:5]) == OBJECT_CELLS | {53}
    assert (target.score, result.rewards[5]) == pytest.approx((0.9 * (127 / 255) ** 2, 0.9))
