"""A folder of toy scenes, with annotations."""

import json

from PIL import Image

from toy_detector import scene

SQUARE = {
    "category_id": 7,
    "bbox": [12, 12, 12, 12],
    "segmentation": [[12, 12, 24, 12, 24, 24, 12, 24]],
}


def write_images(folder, count):
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        Image.fromarray(scene((30 + 6 * (number % 10), 18 + 6 * (number // 10)))).save(
            folder / f"{number:02}.png"
        )
    return folder


def write_dataset(folder):
    """A true positive, a false positive, a missed object, and an image of nothing."""
    write_images(folder, 2)
    for name in ("02.png", "03.png"):
        Image.fromarray(scene(None)).save(folder / name)
    content = {
        "images": [
            {"id": i, "file_name": f"0{i}.png", "width": 96, "height": 96} for i in range(4)
        ],
        "categories": [{"id": 7, "name": "thing"}, {"id": 90, "name": "other"}],
        "annotations": [{"id": i, "image_id": i, **SQUARE} for i in (0, 2)],
    }
    (folder / "truth.json").write_text(json.dumps(content))
    return content


def stored(folder):
    """Every result's content but its time."""
    results = {}
    for record in folder.glob("[!.]*/result.json"):
        content = json.loads(record.read_text()) | {"seconds": None}
        others = [file.read_bytes() for file in sorted(record.parent.iterdir()) if file != record]
        results[record.parent.name] = (content, others)
    return results
