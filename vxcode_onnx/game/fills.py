"""What a masked pixel shows."""

import cv2
import numpy as np

from vxcode_onnx.arrays import Pixels

_BLUR_SIGMA = 0.04  # of the longer side: about a cell of the finest grid


def hidden_image(pixels: Pixels, fill: str) -> Pixels:
    if fill == "blur":
        return np.asarray(cv2.GaussianBlur(pixels, (0, 0), _BLUR_SIGMA * max(pixels.shape)))
    hidden = np.zeros_like(pixels)
    if fill == "mean":
        hidden[...] = pixels.mean(axis=(0, 1)).round()
    return hidden
