"""The report, in headless Chromium."""

import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from conftest import unavailable
from toy_dataset import write_images
from toy_detector import DESCRIPTION, write_toy_detector

LABEL = "<script>alert(1)</script><!--$data"
NAME = """"it's" <img src=x>.png"""
PIXEL = """([x, y]) => {
    const canvas = document.getElementById("masked");
    return [...canvas.getContext("2d").getImageData(x * 10, y * 10, 1, 1).data];
}"""


@pytest.fixture
def page():
    if not (chromium := shutil.which("chromium")):
        unavailable("the report's test needs Debian's chromium")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        trouble = []
        for event in ("pageerror", "dialog"):
            page.on(event, lambda happened: trouble.append(happened))
        page.on("console", lambda line: line.type != "error" or trouble.append(line.text))
        page.on("request", lambda r: r.url.startswith("data:") or trouble.append(r.url))
        yield page
        assert trouble == [page.url]


def test_a_run_can_be_filtered_sorted_and_stepped_through(run_cli, tmp_path, page):
    model = write_toy_detector(tmp_path / "toy.onnx", description=DESCRIPTION | {"labels": [LABEL]})
    (write_images(Path("images"), 2) / "00.png").rename(Path("images", NAME))
    run_cli("run", model, "images", "-o", "out")
    assert run_cli("report", "out")[0] == 0
    page.goto(Path("out/report.html").absolute().as_uri())
    cards = page.locator(".card")
    expect(cards.locator("b")).to_have_text([f"{LABEL} 0.90"] * 4)

    page.select_option("#sort", "faithfulness")
    expect(cards.first).to_contain_text("insertion")
    page.select_option("#mode", "deletion")
    expect(cards).to_have_count(2)
    page.fill("#search", "IT'S")
    expect(page.locator("#count")).to_have_text("1 of 4 explanations")
    cards.click()
    expect(page.locator("#source")).to_contain_text(NAME)
    for step, reward, is_marker_shown in [("0", "1.000", True), ("1", "0.000", False)]:
        page.fill("#slider", step)
        expect(page.locator("#readout")).to_contain_text(f"deleted: reward {reward}")
        assert (page.evaluate(PIXEL, [33, 21])[1] > 150) == is_marker_shown
        assert page.evaluate(PIXEL, [18, 18])[0] > 150


@pytest.mark.parametrize(
    "options",
    [["--method=drise", "--masks=300"], ["--steps=5"], ["--box=50,50,70,70", "--label=thing"]],
)
def test_one_explanation_opens_at_once(run_cli, toy_path, page, options):
    photo = write_images(Path("images"), 1) / "00.png"
    run_cli("explain", toy_path, photo, "--mode=insertion", *options)
    run_cli("report", "vxcode-out", "-o", "one.html")
    page.goto(Path("one.html").absolute().as_uri())
    expect(page.locator("#readout")).to_contain_text("inserted")
    page.fill("#slider", "0")
    assert page.evaluate(PIXEL, [18, 18])[:3] == [0, 0, 0]
    page.keyboard.press("End")
    assert page.evaluate(PIXEL, [18, 18])[0] > 150


def test_a_report_replaces_only_a_report(run_cli, toy_path):
    run_cli("explain", toy_path, write_images(Path("images"), 1) / "00.png", "--mode=deletion")
    assert [run_cli("report", "vxcode-out")[0] for _ in range(2)] == [0, 0]
    Path("mine.html").write_text("mine")
    assert "is not a report" in run_cli("report", "vxcode-out", "-o", "mine.html")[2]
    assert "no result in" in run_cli("report", "images")[2]
