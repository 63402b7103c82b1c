"""Compare our four operators with the `xplique` package's, on YOLOX-nano's real outputs.

Run it in an environment of its own, with `pip install xplique .`.
"""

import numpy as np
import tensorflow as tf
from cases import PHOTOS, open_model, table
from xplique.commons import get_operator

import vxcode_onnx as vx
from vxcode_onnx.game.stage import Stage
from vxcode_onnx.methods.drise import random_masks
from vxcode_onnx.settings import XPLIQUE_OPERATORS, Settings

_TOLERANCE = 2e-3  # Xplique adds 1e-4 to the cosine's denominator, which may be under 0.1


def main() -> None:
    detector = open_model("yolox-nano", device="cpu")
    differences: dict[str, list[float]] = {name: [] for name in XPLIQUE_OPERATORS}
    for path in sorted(PHOTOS.glob("*.jpg"))[:10]:
        image = vx.read_image(path)
        detections = detector.detect(image)[:3]
        rows = np.array([[*d.box, 1, *d.probabilities] for d in detections], np.float32)
        for mask in random_masks(image.shape[1::-1], 3 * bool(detections), 8, seed=0):
            proposals = detector.propose((image * mask[..., None] ** 0.3).astype(np.uint8))
            outputs = tf.constant(proposals.to_array()[None], tf.float32)
            for name, found in differences.items():
                reward = Stage(detector, image, Settings(reward=name)).reward
                ours = [reward(proposals, detection)[0] for detection in detections]
                # The first alone, and all of them as one.
                for targets, expected in ((rows[:1], ours[0]), (rows[None], np.mean(ours))):
                    theirs = get_operator(name)(lambda given: given, outputs, tf.constant(targets))
                    found.append(abs(float(theirs[0]) - expected))
    lines = [[name, len(found), f"{max(found):.1e}"] for name, found in differences.items()]
    print(table("Against Xplique", ["Operator", "Cases", "Largest difference"], lines))
    if max(map(max, differences.values())) > _TOLERANCE:
        raise SystemExit("they differ")


if __name__ == "__main__":
    main()
