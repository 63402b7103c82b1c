import numpy as np
import pytest
from PIL import Image

import vxcode_onnx as vx
from vxcode_onnx.images import as_pixels

COLOURS = np.kron([[[200, 30, 60], [10, 90, 250]]], np.ones((16, 16, 1))).astype(np.uint8)
GREY = COLOURS[..., 0]


@pytest.mark.parametrize(
    ("image", "name", "expected"),
    [
        (Image.fromarray(COLOURS), "straße 写真.PNG", COLOURS),
        (Image.fromarray(COLOURS), "a.bmp", COLOURS),
        (Image.fromarray(COLOURS).quantize(), "a.png", COLOURS),
        (Image.fromarray(COLOURS).convert("RGBA"), "a.png", COLOURS),
        (Image.fromarray(COLOURS).convert("CMYK"), "a.tiff", COLOURS),
        (Image.fromarray(GREY), "a.png", np.dstack([GREY] * 3)),
        (Image.fromarray(GREY.astype(np.uint16) * 257), "a.png", np.dstack([GREY] * 3)),
        (Image.fromarray(np.dstack([COLOURS, GREY * 0])), "a.png", np.full_like(COLOURS, 255)),
    ],
    ids=["name", "bmp", "palette", "opaque", "cmyk", "grey", "16-bit", "transparent"],
)
def test_files_and_pil_images(tmp_path, image, name, expected):
    image.save(tmp_path / name)
    np.testing.assert_array_equal(vx.read_image(tmp_path / name), expected, strict=True)
    np.testing.assert_array_equal(as_pixels(image), expected, strict=True)


def test_every_exif_orientation_is_turned_upright(shared):
    upright, *others = (vx.read_image(p) for p in sorted((shared / "data" / "exif").glob("*.jpg")))
    assert len(others) == 7
    assert all(np.abs(other.astype(int) - upright).mean() < 4 for other in others)


def test_a_truncated_file_is_refused(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.jpg")
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:1500])
    with pytest.raises(vx.VxcodeError, match="truncated"):
        vx.read_image(tmp_path / "a.jpg")
    with pytest.raises(vx.VxcodeError, match="truncated"), Image.open(tmp_path / "a.jpg") as image:
        as_pixels(image)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (COLOURS / 255, "got float64"),
        (COLOURS.transpose(2, 0, 1), r"shape \(3, 16, 32\)"),
        (COLOURS[:1, :1], "1 × 1"),
        (np.broadcast_to(COLOURS[0, 0], (20_000, 20_000, 3)), "150 megapixels"),
    ],
)
def test_arrays_that_are_no_photo_are_refused(array, cause):
    with pytest.raises(vx.VxcodeError, match=cause):
        as_pixels(array)
