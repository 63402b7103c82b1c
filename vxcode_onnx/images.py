"""Turn image files, PIL images and arrays into upright 8-bit RGB."""

import io
import os
import warnings
from typing import IO

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from vxcode_onnx.arrays import Array, Pixels
from vxcode_onnx.errors import VxcodeError, one_line

SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".tif", ".tiff", ".bmp")
MIN_SIDE = 8
MAX_PIXELS = 150_000_000

ImageLike = Array | Image.Image | str | os.PathLike[str]


def read_image(path: str | os.PathLike[str]) -> Pixels:
    """Read an image file as (height, width, 3) uint8 RGB, turned upright by its EXIF tag."""
    return decode_image(path, os.fspath(path))


def decode_image(source: str | os.PathLike[str] | IO[bytes], name: str) -> Pixels:
    try:
        # Pillow warns of sizes well below our limit, and of damage that it then raises.
        with warnings.catch_warnings(action="ignore"), Image.open(source) as image:
            return _from_pil(image)
    except UnidentifiedImageError:
        reason = "not a JPEG, PNG, WebP, TIFF or BMP file, or a truncated one"
    except OSError as error:
        reason = error.strerror or f"it is truncated or damaged ({one_line(error)})"
    except (VxcodeError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        reason = one_line(error)
    raise VxcodeError(f"cannot read image {name!r}: {reason}")


def as_pixels(image: ImageLike) -> Pixels:
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if isinstance(image, Image.Image):
        try:
            return _from_pil(image)
        except OSError as error:  # Pillow reads a file only when its pixels are needed
            raise VxcodeError(f"cannot read the image: {one_line(error)}") from None
    array = np.asarray(image)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in [(), (3,), (4,)]:
        raise VxcodeError(
            "expected a uint8 RGB image of shape (height, width, 3), "
            f"got {array.dtype} of shape {array.shape}"
        )
    _check_size(array.shape[1], array.shape[0])
    return array if array.shape[2:] == (3,) else _from_pil(Image.fromarray(array))


def preview(pixels: Pixels, longest_side: int = 1280) -> Pixels:
    """A copy that is no larger than a figure needs."""
    image = Image.fromarray(pixels)
    image.thumbnail((longest_side, longest_side))
    return np.asarray(image)


def encoded(pixels: Array, kind: str, **options: int) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, kind, **options)
    return buffer.getvalue()


def _check_size(width: int, height: int) -> None:
    if min(width, height) < MIN_SIDE:
        raise VxcodeError(
            f"the image is {width} × {height} pixels; a side needs {MIN_SIDE} or more"
        )
    if width * height > MAX_PIXELS:
        raise VxcodeError(
            f"the image is {width} × {height} pixels; the limit is {MAX_PIXELS // 10**6} megapixels"
        )


def _from_pil(image: Image.Image) -> Pixels:
    _check_size(*image.size)
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith("I;16"):
        # Pillow's own conversion would clip 16-bit values to 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise VxcodeError("32-bit pixels have no fixed range; save the image with 8 or 16 bits")
    if image.has_transparency_data:
        # Dropping alpha would show the model colours that nobody sees.
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return np.array(image.convert("RGB"))
