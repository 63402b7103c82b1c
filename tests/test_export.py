import numpy as np
import pytest
import torch
import transformers
from PIL import Image

import vxcode_onnx as vx
from vxcode_onnx.cli.demo import PHOTO
from vxcode_onnx_exporters import detr as exporter


@pytest.fixture(scope="module")
def fine_tuned(tmp_path_factory):
    """A small checkpoint with its own classes and its own preprocessing."""
    torch.manual_seed(0)
    backbone = transformers.ResNetConfig(embedding_size=16, hidden_sizes=[16, 32], depths=[1, 1])
    config = transformers.DetrConfig(
        backbone_config=backbone,
        d_model=32,
        encoder_layers=1,
        decoder_layers=1,
        num_queries=5,
        encoder_ffn_dim=64,
        decoder_ffn_dim=64,
        id2label={0: "bolt", 1: "écrou"},
        init_std=0.3,
    )
    model = transformers.DetrForObjectDetection(config).eval()
    size = {"shortest_edge": 96, "longest_edge": 160}
    processor = transformers.DetrImageProcessorPil(size=size, image_mean=[0.5, 0.4, 0.3])
    folder = tmp_path_factory.mktemp("checkpoint")
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder, model, processor


def test_a_fine_tuned_checkpoint_needs_no_flags(fine_tuned, run_cli):
    folder, model, processor = fine_tuned
    assert run_cli("export", "detr", "--checkpoint", folder, "-o", "mine.onnx")[0] == 0
    with torch.inference_mode():
        outputs = model(**processor(Image.open(PHOTO), return_tensors="pt"))
    [expected] = processor.post_process_object_detection(outputs, 0, [(400, 600)])

    detector = vx.Detector("mine.onnx", device="cpu")
    proposals = detector.propose(PHOTO)
    assert detector.description.labels == ("bolt", "écrou")
    np.testing.assert_allclose(proposals.scores().max(axis=1), expected["scores"], atol=1e-4)
    clipped = np.clip(expected["boxes"].numpy(), 0, [600, 400] * 2)
    np.testing.assert_allclose(proposals.boxes, clipped, atol=0.05)


def test_an_export_that_is_right_only_at_the_traced_size_is_not_saved(
    fine_tuned, tmp_path, monkeypatch
):
    forward = exporter._Tensors.forward

    def frozen_by_tracing(self, pixel_values):
        return forward(self, pixel_values * (int(pixel_values.shape[2]) / 10))

    monkeypatch.setattr(exporter._Tensors, "forward", frozen_by_tracing)
    with pytest.raises(vx.VxcodeError, match="doesn't agree with PyTorch"):
        exporter.export_detr(str(fine_tuned[0]), tmp_path / "wrong.onnx")
    assert list(tmp_path.iterdir()) == []


def test_a_folder_that_is_no_checkpoint(run_cli, tmp_path):
    status, _, err = run_cli("export", "detr", "--checkpoint", tmp_path, "-o", "mine.onnx")
    assert (status, err.count("\n")) == (1, 1)
    assert "cannot load checkpoint" in err
