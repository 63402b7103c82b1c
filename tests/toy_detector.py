"""A detector whose evidence is known: it needs a red square, and a green marker anywhere."""

import json

import numpy as np
import onnx

SIDE = 96
BOX = (12, 12, 24, 24)  # on the default 16 × 16 grid: four cells
OBJECT_CELLS = {2 * 16 + 2, 2 * 16 + 3, 3 * 16 + 2, 3 * 16 + 3}
DESCRIPTION = {
    "input": {"resize": "stretch", "color": "rgb", "divide_by": 255},
    "boxes": {"output": "boxes", "format": "xyxy", "units": "pixels"},
    "classes": {"output": "scores", "activation": "none"},
    "labels": ["thing"],
}
_GRAPH = """
<ir_version: 8, opset_import: ["": 17]>
toy (float[{batch},3,96,96] image) => (float[{batch},1,4] boxes, float[{batch},1,1] scores)
<float[2,3,1,1] colours = {{1,-1,-1,-1,1,-1}}, float[1,2,1,1] full = {{144, 36}},
 float[1,1,4] box = {{12,12,24,24}}, int64[2] space = {{2,3}}, int64[1] last = {{3}},
 float zero = {{0}}, float top = {{{top}}}>
{{
    mixed = Conv(image, colours)
    pure = Relu(mixed)
    amounts = ReduceSum(pure, space)
    shares = Div(amounts, full)
    both = ReduceProd<axes=[1]>(shares)
    scaled = Mul(both, top)
    {mixing}
    scores = Squeeze(final, last)
    nothing = Mul(scores, zero)
    boxes = Add(nothing, box)
}}
"""


def write_toy_detector(path, batch="N", top=0.9, mixes_batch=False, description=DESCRIPTION):
    mixing = "final = Identity(scaled)"
    if mixes_batch:
        mixing = "best = ReduceMax(scaled)  final = Max(scaled, best)"
    model = onnx.parser.parse_model(_GRAPH.format(batch=batch, top=top, mixing=mixing))
    if description:
        onnx.helper.set_model_props(model, {"vxcode_description": json.dumps(description)})
    onnx.save(model, path)
    return path


def scene(marker_xy=(30, 18)):
    image = np.full((SIDE, SIDE, 3), 90, np.uint8)
    image[BOX[1] : BOX[3], BOX[0] : BOX[2]] = (255, 0, 0)
    if marker_xy:
        x, y = marker_xy
        image[y : y + 6, x : x + 6] = (0, 255, 0)
    return image
