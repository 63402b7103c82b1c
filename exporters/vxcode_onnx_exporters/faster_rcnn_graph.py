"""Faster R-CNN's forward pass, with no loop over images, so that a trace keeps its batch axis."""

from typing import Any

import torch
import torchvision

_STRIDE = 32  # torchvision pads every batch to a multiple of this
_DROPPED = -1e9  # the objectness of a region that NMS has removed


def pad_to_stride(images: Any) -> Any:
    height, width = images.shape[-2:]
    below, right = ((_STRIDE - n % _STRIDE) % _STRIDE for n in (height, width))
    return torch.nn.functional.pad(images, (0, right, 0, below))


class AllProposals(torch.nn.Module):  # type: ignore[misc]
    """Normalised images to boxes (batch, regions, classes, 4) and probabilities.

    Images have different numbers of regions. The spare rows are empty boxes of pure background.
    """

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Any) -> tuple[Any, Any]:
        padded = pad_to_stride(images)
        features = self.model.backbone(padded)
        regions, is_real = self._regions(list(features.values()), images, padded)
        heads = self.model.roi_heads
        logits, deltas = heads.box_predictor(heads.box_head(self._pool(features, regions, padded)))
        batch, classes = images.shape[0], int(logits.shape[1])
        deltas = deltas.reshape(batch, -1, classes, 4)
        boxes = _apply(deltas, regions[:, :, None], heads.box_coder) * is_real[..., None, None]
        background = torch.eye(classes)[0]
        probabilities = logits.softmax(1).reshape(batch, -1, classes)
        return boxes, torch.where(is_real[..., None] > 0, probabilities, background)

    def _regions(self, levels: list[Any], images: Any, padded: Any) -> tuple[Any, Any]:
        rpn, batch = self.model.rpn, images.shape[0]
        limits = torch._shape_as_tensor(images)[[3, 2, 3, 2]].float()
        all_boxes, all_scores = [], []
        for logits, deltas, shapes in zip(
            *rpn.head(levels), rpn.anchor_generator.cell_anchors, strict=True
        ):
            scores = logits.permute(0, 2, 3, 1).reshape(batch, -1)
            scores, best = _top(scores, rpn.pre_nms_top_n())
            deltas = _take(deltas.permute(0, 2, 3, 1).reshape(batch, -1, 4), best)
            boxes = _apply(deltas, _anchors(shapes, logits, padded)[best], rpn.box_coder)
            boxes = torch.minimum(boxes.clamp(min=0), limits)
            is_large = (boxes[..., 2:] - boxes[..., :2]).amin(dim=2) >= rpn.min_size
            is_kept = is_large & (scores.sigmoid() >= rpn.score_thresh)
            scores = torch.where(is_kept, scores, _DROPPED)
            survivors = _Suppress.apply(boxes, scores[:, None], rpn.nms_thresh)
            place = (survivors[:, 0], survivors[:, 2])
            all_scores.append(torch.full_like(scores, _DROPPED).index_put(place, scores[place]))
            all_boxes.append(boxes)
        scores, best = _top(torch.cat(all_scores, dim=1), rpn.post_nms_top_n())
        return _take(torch.cat(all_boxes, dim=1), best), (scores > _DROPPED).float()

    def _pool(self, features: dict[str, Any], regions: Any, padded: Any) -> Any:
        """Each region is pooled from the level that suits its size (Lin et al. 2017, Eq. 1)."""
        pooler = self.model.roi_heads.box_roi_pool
        maps = [features[name] for name in pooler.featmap_names if name in features]
        strides = [int(padded.shape[-1]) // int(level.shape[-1]) for level in maps]
        finest, coarsest = (stride.bit_length() - 1 for stride in (strides[0], strides[-1]))
        owners = torch.arange(regions.shape[0])[:, None].expand_as(regions[..., 0]).reshape(-1)
        regions = regions.reshape(-1, 4)
        sides = ((regions[:, 2] - regions[:, 0]) * (regions[:, 3] - regions[:, 1])).sqrt()
        ideal = pooler.canonical_level + torch.log2(sides / pooler.canonical_scale) + 1e-6
        chosen = ideal.floor().clamp(finest, coarsest) - finest
        rows, pooled = [], []
        for index, (level, stride) in enumerate(zip(maps, strides, strict=True)):
            rows.append(torch.nonzero(chosen == index)[:, 0])
            settings = (pooler.output_size[0], 1 / stride, pooler.sampling_ratio)
            pooled.append(_Align.apply(level, regions[rows[-1]], owners[rows[-1]], *settings))
        return torch.cat(pooled)[torch.cat(rows).argsort()]


def _top(scores: Any, most: int) -> Any:
    return scores.topk(torch._shape_as_tensor(scores)[1].clamp(max=most), dim=1)


def _take(boxes: Any, rows: Any) -> Any:
    return boxes.gather(1, rows[..., None].expand(-1, -1, 4))


def _anchors(shapes: Any, level: Any, padded: Any) -> Any:
    """(rows × columns × shapes, 4)."""
    ys, xs = (
        torch.arange(level.shape[axis]) * (padded.shape[axis] // level.shape[axis])
        for axis in (2, 3)
    )
    y, x = torch.meshgrid(ys.float(), xs.float(), indexing="ij")
    return (torch.stack([x, y, x, y], dim=2).reshape(-1, 1, 4) + shapes).reshape(-1, 4)


def _apply(deltas: Any, boxes: Any, coder: Any) -> Any:
    deltas = deltas / torch.tensor(coder.weights)
    sizes = boxes[..., 2:] - boxes[..., :2]
    centres = boxes[..., :2] + sizes * (0.5 + deltas[..., :2])
    halves = 0.5 * sizes * deltas[..., 2:].clamp(max=coder.bbox_xform_clip).exp()
    return torch.cat([centres - halves, centres + halves], dim=-1)


class _Suppress(torch.autograd.Function):  # type: ignore[misc]
    """ONNX's NMS, which has a batch axis. It gives rows of (image, 0, box)."""

    @staticmethod
    def forward(context: Any, boxes: Any, scores: Any, iou: float) -> Any:
        kept = [torchvision.ops.nms(b, s[0], iou) for b, s in zip(boxes, scores, strict=True)]
        return torch.cat([torch.stack([k * 0 + i, k * 0, k], dim=1) for i, k in enumerate(kept)])

    @staticmethod
    def symbolic(graph: Any, boxes: Any, scores: Any, iou: float) -> Any:
        most, overlap = (graph.op("Constant", value_t=torch.tensor([x])) for x in (2**20, iou))
        return graph.op("NonMaxSuppression", boxes, scores, most, overlap)


class _Align(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, level: Any, boxes: Any, owners: Any, size: int, scale: float, samples: int
    ) -> Any:
        regions = torch.cat([owners[:, None].float(), boxes], dim=1)
        return torchvision.ops.roi_align(level, regions, size, scale, samples)

    @staticmethod
    def symbolic(
        graph: Any, level: Any, boxes: Any, owners: Any, size: int, scale: float, samples: int
    ) -> Any:
        return graph.op(
            "RoiAlign",
            level,
            boxes,
            owners,
            output_height_i=size,
            output_width_i=size,
            spatial_scale_f=scale,
            sampling_ratio_i=samples,
            coordinate_transformation_mode_s="output_half_pixel",
        )
