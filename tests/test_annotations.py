import json
from dataclasses import replace

import numpy as np
import pytest

import vxcode_onnx as vx
from toy_dataset import write_dataset, write_images
from vxcode_onnx.runs.dataset import open_dataset
from vxcode_onnx.truth.objects import ImageTruth, Truth
from vxcode_onnx.truth.verdicts import sort_out

_VOC = """<annotation><filename>old name.jpg</filename>
<size><width>96</width><height>64</height></size>
<object><name>tvmonitor</name><difficult>1</difficult>
<part><name>hand</name>
<bndbox><xmin>1</xmin><ymin>1</ymin><xmax>2</xmax><ymax>2</ymax></bndbox></part>
<bndbox><xmin>13</xmin><ymin>13.0</ymin><xmax>24</xmax><ymax>24</ymax></bndbox>
</object></annotation>
"""


def test_coco_as_people_save_it(tmp_path):
    content = write_dataset(tmp_path)
    clean = vx.Annotations(tmp_path / "truth.json")
    assert [len(image.objects) for image in clean.images] == [1, 0, 1, 0]
    renumbered = json.loads(json.dumps(content).replace('id": 7', 'id": "4000"'))
    for text, encoding in [
        (json.dumps(content, indent=2).replace("\n", "\r\n"), "utf-8-sig"),
        (json.dumps(content).replace("[[12,", '["12",').replace("]]", "]"), "utf-8"),
        (json.dumps(content, sort_keys=True), "utf-16"),
        (json.dumps({key: value[::-1] for key, value in renumbered.items()}), "utf-8"),
    ]:
        (tmp_path / "saved.json").write_bytes(text.encode(encoding))
        saved = vx.Annotations(tmp_path / "saved.json")
        assert saved.images == clean.images
        assert saved.images[0].digest() == clean.images[0].digest()


def test_voc_as_people_save_it(tmp_path):
    spaced = _VOC.replace("<name>", "<name>\n ").replace("\n", "\r\n")
    for text, encoding in [(_VOC, "utf-8"), (spaced, "utf-8-sig"), (_VOC, "utf-16")]:
        (tmp_path / "photo.XML").write_bytes(text.encode(encoding))
        annotations = vx.Annotations(tmp_path)
        found = annotations.of("some/folder/photo.jpeg")
        assert found is annotations.of("old name.jpg")
        assert found.objects == [Truth((12, 12, 24, 24), "tvmonitor", is_difficult=True)]
    with pytest.raises(vx.VxcodeError, match="96 × 64 image, but upright it is 64 × 96"):
        found.check_size((64, 96))


def test_real_files_and_their_masks(shared):
    path = shared / "data" / "coco" / "instances.json"
    areas = sorted(
        e["area"] for e in json.loads(path.read_text())["annotations"] if e["image_id"] == 5001
    )
    image = vx.Annotations(path).of("000000005001.jpg")
    assert any(each.is_crowd for each in image.objects)
    masks = sorted(each.mask(image.size_wh).sum() for each in image.objects)
    np.testing.assert_allclose(masks, areas, rtol=0.05)
    voc = vx.Annotations(shared / "data" / "voc")
    assert voc.of("2007_000027.jpg").objects == [Truth((173, 100, 349, 351), "person")]


def test_an_image_is_found_by_the_end_of_its_path(tmp_path):
    names = ["a\\1.jpg", "./b/1.jpg", "data/2.jpg"]
    images = [{"id": i, "file_name": name} for i, name in enumerate(names)]
    (tmp_path / "t.json").write_text(json.dumps({"images": images, "categories": []}))
    annotations = vx.Annotations(tmp_path / "t.json")
    assert [annotations.of(name).names[0] for name in ("a/1.jpg", "x/b/1.jpg", "2.jpg")] == names
    assert annotations.find("c/1.jpg") is None
    with pytest.raises(vx.VxcodeError, match="no entry"):
        annotations.of("3.jpg")
    with pytest.raises(vx.VxcodeError, match="2 entries"):
        annotations.of("1.jpg")


def test_an_entry_goes_to_the_image_that_fits_it_best(tmp_path):
    for folder in ("cam1", "cam2"):
        write_images(tmp_path / folder, 2)
        (tmp_path / folder / "00.xml").write_text(_VOC.replace("old name.jpg", f"{folder}/01.png"))
    dataset = open_dataset(tmp_path, vx.Annotations(tmp_path), print)
    found = {name: truth.names[0] for name, truth in dataset.images.items()}
    assert found == {"cam1/00.png": "cam1/00.xml", "cam2/00.png": "cam2/00.xml"}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("t.json", "{", "line 1"),
        ("t.json", "[]", "Expected `object`"),
        ("t.json", '{"images": [{"id": 1}], "categories": []}', "file_name"),
        ("t.xml", '<?xml version="1.0" encoding="ANSI"?><annotation/>', "encoding: ANSI"),
        ("t.xml", "<annotation>", "t.xml: no element found"),
        ("t.xml", _VOC.replace("<xmax>24</xmax>", ""), "no <bndbox/xmax>"),
        ("t.xml", _VOC.replace(">24<", ">4<"), "a box runs from"),
    ],
)
def test_bad_annotations_say_why(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(vx.VxcodeError, match=cause):
        vx.Annotations(tmp_path / name)


def test_sorting_detections_out():
    sofa, far = Truth((0, 0, 10, 10), "sofa"), (50, 50, 60, 60)
    objects = [
        sofa,
        Truth((40, 40, 90, 90), "dog", is_crowd=True),
        replace(sofa, box=(20, 0, 30, 10)),
        replace(sofa, box=(30, 0, 40, 10), is_difficult=True),
    ]
    detections = [
        Truth((0, 0, 10, 9), "Couch"),
        Truth(sofa.box, "couch"),  # the object is taken
        Truth(far, "dog"),
        Truth(far, "couch"),
        Truth(far, "zebra"),  # nobody looked for zebras
    ]
    kinds, missed = sort_out(detections, ImageTruth(("a",), None, objects, ("dog", "sofa")))
    false, unjudged = ("false-positive", None), ("unjudged", None)
    assert (kinds, missed) == ([("true-positive", 0), false, unjudged, false, unjudged], [2])
