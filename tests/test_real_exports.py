"""Families against their own libraries, and third-party files as they come."""

import contextlib
import io
import json
import warnings

import numpy as np
import pytest
import torch
import torchvision
import transformers
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import vxcode_onnx as vx
from conftest import ROOT
from vxcode_onnx.cli.demo import PHOTO
from vxcode_onnx.detector.matching import box_iou


def export(module, example, path, inputs, outputs, free_axes=None):
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        options = {"input_names": inputs, "output_names": outputs, "dynamic_axes": free_axes}
        torch.onnx.export(module, example, path, dynamo=False, opset_version=17, **options)


def hugging_face_model(kind):
    t = transformers
    small = {"id2label": {0: "a", 1: "b", 2: "c"}, "num_queries": 7, "d_model": 32}
    small |= {
        "encoder_layers": 1,
        "decoder_layers": 2,
        "encoder_ffn_dim": 32,
        "decoder_ffn_dim": 32,
    }
    sides = {"shortest_edge": 100, "longest_edge": 200}
    resnet = {
        "embedding_size": 16,
        "hidden_sizes": [16] * 4,
        "depths": [1] * 4,
        "layer_type": "basic",
    }
    if kind == "yolos":
        config = t.YolosConfig(
            hidden_size=32,
            num_hidden_layers=1,
            num_attention_heads=2,
            intermediate_size=32,
            image_size=[96, 144],
            num_detection_tokens=7,
            id2label=small["id2label"],
            initializer_range=0.3,
        )
        return t.YolosForObjectDetection(config), t.YolosImageProcessorPil(size=sides)
    if kind == "detr":
        config = t.DetrConfig(backbone_config=t.ResNetConfig(**resnet), init_std=0.3, **small)
        return t.DetrForObjectDetection(config), t.DetrImageProcessorPil(size=sides)
    backbone = t.RTDetrResNetConfig(**resnet, out_indices=[2, 3, 4])
    small |= {
        "encoder_in_channels": [16] * 3,
        "encoder_hidden_dim": 32,
        "decoder_in_channels": [32] * 3,
    }
    prefix = {"rt-detr": "RTDetr", "d-fine": "DFine"}[kind]
    config = getattr(t, f"{prefix}Config")(backbone_config=backbone, initializer_range=0.3, **small)
    processor = t.RTDetrImageProcessorPil(size={"height": 96, "width": 128})
    return getattr(t, f"{prefix}ForObjectDetection")(config), processor


@pytest.mark.parametrize("kind", ["detr", "yolos", "rt-detr", "d-fine"])
def test_hugging_face(kind, tmp_path):
    class Tensors(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, *tensors):
            outputs = self.model(*tensors)
            return outputs.logits, outputs.pred_boxes

    torch.manual_seed(0)
    model, processor = hugging_face_model(kind)
    model.eval().config.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    inputs = processor(Image.open(PHOTO), return_tensors="pt")
    names = ["pixel_values", "pixel_mask"][: 1 + (kind == "detr")]  # older exports have the mask
    free = {"pixel_values": {2: "h", 3: "w"}, "pixel_mask": {1: "h", 2: "w"}}
    (tmp_path / "onnx").mkdir()
    path = tmp_path / "onnx" / "model.onnx"
    example = tuple(inputs[name] for name in names)
    export(Tensors().eval(), example, path, names, ["logits", "pred_boxes"], free)

    detector = vx.Detector(path, device="cpu")
    frame = detector.frame(vx.read_image(PHOTO))
    np.testing.assert_allclose(detector.tensor(frame.pixels, frame), example[0], atol=1e-5)
    with torch.no_grad():
        [expected] = processor.post_process_object_detection(model(*example), 0, [(400, 600)])
    best = expected["scores"].argmax()
    found = detector.detect(PHOTO, threshold=0)[0]
    assert found.label == "abc"[expected["labels"][best]]
    assert found.score == pytest.approx(expected["scores"][best].item(), abs=1e-4)
    assert found.box == pytest.approx(
        np.clip(expected["boxes"][best].numpy(), 0, [600, 400] * 2), abs=0.1
    )
    with warnings.catch_warnings(action="error", category=UserWarning):  # it must optimise too
        result = vx.explain(detector, PHOTO, found, "deletion", grid=3, reach=1, steps=2)
    assert result.rewards[0] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("kind", ["faster-rcnn", "retinanet"])
def test_stock_torchvision(kind, tmp_path):
    detection = torchvision.models.detection
    torch.manual_seed(0)
    backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    sizes = {"num_classes": 3, "min_size": 64, "max_size": 96}
    image = vx.read_image(PHOTO)[::5, ::5]
    tensor = torch.tensor(image).permute(2, 0, 1) / 255
    if kind == "retinanet":
        model = detection.RetinaNet(backbone, score_thresh=0, topk_candidates=10, **sizes)
        example, outputs = tensor[None], ["x", "y", "z"]
    else:
        model = detection.FasterRCNN(backbone, rpn_post_nms_top_n_test=20, **sizes)
        example, outputs = [tensor], ["boxes", "labels", "scores"]
    export(model.eval(), (example,), tmp_path / "model.onnx", ["in"], outputs)
    with torch.no_grad():
        [expected] = model(example)

    detector = vx.Detector(tmp_path / "model.onnx", device="cpu")
    found = detector.detect(image, threshold=0)[0]
    best = (expected["boxes"][:, 2:] > expected["boxes"][:, :2]).all(1).int().argmax()
    assert found.class_id == expected["labels"][best]
    assert [*found.box, found.score] == pytest.approx(
        [*expected["boxes"][best].tolist(), expected["scores"][best].item()], abs=1e-2
    )
    with warnings.catch_warnings(action="ignore"):
        result = vx.explain(detector, image, found, "deletion", grid=2, reach=1)
    assert result.survivors_only
    assert result.rewards[0] == pytest.approx(1, abs=1e-3)


# Published on all of val2017: 0.258 and, before quantising, 0.373.
@pytest.mark.parametrize(
    ("name", "family", "least"), [("yolox_nano", "yolox", 0.24), ("yolov8n_int8", None, 0.33)]
)
def test_coco_models_reach_their_map(shared, photos, name, family, least):
    detector = vx.Detector(shared / "data" / "models" / f"{name}.onnx", family=family, device="cpu")
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(shared / "data" / "coco" / "instances.json")
        ids = {category["name"]: i for i, category in truth.cats.items()}
        results = [
            {
                "image_id": i,
                "category_id": ids[d.label],
                "score": d.score,
                "bbox": [*d.box[:2], d.box[2] - d.box[0], d.box[3] - d.box[1]],
            }
            for i, image in truth.imgs.items()
            for d in detector.detect(photos / image["file_name"], threshold=0.01)
        ]
        truth.dataset.setdefault("info", {})
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.evaluate(), evaluation.accumulate(), evaluation.summarize()
    print(f"mAP {evaluation.stats[0]:.3f}")
    assert evaluation.stats[0] > least


def test_a_quantised_yolov8_needs_no_flags(shared, photos, run_cli):
    model, photo = shared / "data" / "models" / "yolov8n_int8.onnx", photos / "000000005001.jpg"
    status, out, err = run_cli("explain", model, photo, "--json", "--grid=3", "--reach=1")
    insertion, deletion = json.loads(out)
    assert (status, "warning" in err, insertion["label"]) == (0, False, "person")
    assert insertion["rewards"][0] < 0.05 > deletion["rewards"][-1]
    assert insertion["rewards"][-1] == deletion["rewards"][0] == pytest.approx(1, abs=1e-4)


def test_a_face_detector_needs_a_short_description(shared, photos):
    spec = ROOT / "models" / "ultraface.toml"
    assert len(spec.read_text().splitlines()) <= 15
    assert spec.read_text() in (ROOT / "docs" / "models.md").read_text()
    detector = vx.Detector(shared / "data" / "models" / "version-RFB-320.onnx", spec=spec)
    image = vx.read_image(photos / "000000025603.jpg")
    face = detector.detect(image)[0]
    assert face.label == "face"
    assert box_iou(np.array([475.0, 145, 550, 250]), np.array([face.box]))[0] > 0.5
    with warnings.catch_warnings(action="error", category=UserWarning):
        insertion, deletion = vx.explain(detector, image, face, "both")
    assert insertion.search_auc > 0.8 > 0.15 > deletion.search_auc


def test_every_exif_orientation_gives_the_same_boxes(shared):
    """The eight files differ in a printed digit, and in JPEG noise."""
    detector = vx.Detector(shared / "data" / "models" / "yolov8n_int8.onnx", device="cpu")
    files = sorted((shared / "data" / "exif").glob("*.jpg"))
    upright, *others = (sorted(d.box for d in detector.detect(file, 0.19)[:3]) for file in files)
    assert np.shape(others) == (7, 3, 4)
    np.testing.assert_allclose(others, [upright] * 7, atol=4)  # of 1,800 pixels


def test_a_50_megapixel_photo(yolox, photos):
    small = Image.open(photos / "000000005001.jpg")
    large = np.asarray(
        small.resize((small.width * 13, small.height * 13), Image.Resampling.NEAREST)
    )
    target = yolox.detect(large)[0]
    assert (
        max(box_iou(np.divide(target.box, 13), np.array([d.box for d in yolox.detect(small)])))
        > 0.9
    )
    result = vx.explain(yolox, large, target, grid=3)
    assert result.heatmap.shape == large.shape[:2]
    assert result.heatmap.size > 50e6
