import json

import numpy as np
import pytest
from msgspec.structs import replace

import vxcode_onnx as vx
from conftest import ROOT
from toy_detector import DESCRIPTION, scene, write_toy_detector
from vxcode_onnx.detector.decoding import Decoder
from vxcode_onnx.detector.description import Input, embedded_description, read_description
from vxcode_onnx.detector.families.hugging_face import DETR
from vxcode_onnx.detector.families.yolo import YOLOX
from vxcode_onnx.detector.matching import box_iou
from vxcode_onnx.detector.preprocessing import make_frame
from vxcode_onnx.runtime.model import TensorSpec


@pytest.mark.parametrize(
    ("resize", "size", "offset"),
    [
        ("stretch", (96, 64), (0, 0)),
        ("letterbox", (96, 24), (0, 0)),
        ("letterbox-centred", (96, 24), (0, 20)),
    ],
)
def test_boxes_come_back_in_the_users_pixels(resize, size, offset):
    spec = Input(resize=resize, color="rgb", size_wh=(96, 64))
    frame = make_frame(np.zeros((100, 400, 3), np.uint8), spec)
    assert (frame.size_wh, frame.offset_xy) == (size, offset)

    # The photo's right half, and a box that leaves the photo.
    boxes = np.array([[[48, offset[1], 96, offset[1] + size[1]], [-9, -9, 24, 99]]], np.float32)
    outputs = [TensorSpec(name, boxes.dtype, ()) for name in ("boxes", "scores")]
    decoder = Decoder(embedded_description(json.dumps(DESCRIPTION)), outputs)
    proposals = decoder.decode([boxes, np.ones((1, 2, 1), np.float32)], frame)
    np.testing.assert_allclose(proposals.boxes, [[200, 0, 400, 100], [0, 0, 100, 100]], atol=1e-3)


@pytest.mark.parametrize("size_hw", [(480, 640), (333, 500), (1500, 400), (901, 899)])
def test_detr_preprocessing_is_that_of_transformers(detr_path, size_hw):
    from transformers import DetrImageProcessorPil

    image = np.random.default_rng(0).integers(0, 256, (*size_hw, 3), np.uint8)
    expected = DetrImageProcessorPil.from_pretrained("facebook/detr-resnet-50")(image)[
        "pixel_values"
    ]
    detector = vx.Detector(detr_path, device="cpu")
    frame = detector.frame(image)
    np.testing.assert_allclose(detector.tensor(frame.pixels, frame), np.array(expected), atol=1e-5)


def test_yolox_finds_what_coco_annotated(yolox, shared, photos):
    """Wrong colours, padding, anchors or names would all lower this."""
    coco = json.loads((shared / "data" / "coco" / "instances.json").read_text())
    names = {category["id"]: category["name"] for category in coco["categories"]}
    hits = []
    for image in coco["images"]:
        truths = [a for a in coco["annotations"] if a["image_id"] == image["id"]]
        for found in yolox.detect(photos / image["file_name"]):
            xywh = np.array([a["bbox"] for a in truths if names[a["category_id"]] == found.label])
            xyxy = np.cumsum(xywh.reshape(-1, 2, 2), axis=1).reshape(-1, 4)
            hits.append(box_iou(np.array(found.box), xyxy).max(initial=0) > 0.5)
    assert len(hits) > 200
    assert np.mean(hits) > 0.8


@pytest.mark.parametrize(
    "encode", [str.encode, lambda t: t.replace("\n", "\r\n").encode("utf-8-sig")]
)
def test_the_example_description_is_the_yolox_family(tmp_path, encode):
    (tmp_path / "spec.toml").write_bytes(encode((ROOT / "models" / "yolox.toml").read_text()))
    assert read_description(tmp_path / "spec.toml") == replace(YOLOX, family="custom")


def test_descriptions_stored_in_format_1_open():
    stored = embedded_description((ROOT / "tests" / "stored" / "description-1.json").read_text())
    assert stored == replace(DETR, labels=("cat", "dog"))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"lables": []}, "unknown field `lables`"),
        ({"version": 7}, "format version 7"),
        ({"labels": ["a", "b", "c"]}, "3 labels for 1 class"),
        ({"classes": {"output": "logits", "activation": "none"}}, "no output 'logits'"),
        ({"classes": {"output": "boxes", "activation": "none"}}, "scores run from 12 to 24"),
        ({"boxes": {"output": 1, "format": "xyxy", "units": "pixels"}}, "4 or more columns"),
        ({"boxes": {"format": "xyxy", "units": "relative"}}, "boxes"),
        ({"input": {"resize": "stretch", "color": "rgb", "layout": "nhwc"}}, "3-channel nhwc"),
    ],
)
def test_a_description_that_does_not_fit_is_refused(tmp_path, change, cause):
    path = write_toy_detector(tmp_path / "toy.onnx", description=DESCRIPTION | change)
    with pytest.raises(vx.VxcodeError, match=cause):
        vx.Detector(path, device="cpu").detect(scene())


def test_a_model_is_never_guessed_at(yolox_path):
    with pytest.raises(vx.VxcodeError, match="--family yolox or --family yolox-decoded"):
        vx.Detector(yolox_path)


def test_nan_is_refused(tmp_path):
    with pytest.raises(vx.VxcodeError, match="NaN"):
        vx.Detector(write_toy_detector(tmp_path / "toy.onnx", top="nan")).detect(scene())


def test_a_batch_fixed_at_eight_changes_nothing(tmp_path, toy):
    eight, image = vx.Detector(write_toy_detector(tmp_path / "toy.onnx", batch=8)), scene()
    result, expected = (vx.explain(d, image, d.detect(image)[0]) for d in (eight, toy))
    assert (result.order, result.rewards) == (expected.order, expected.rewards)
