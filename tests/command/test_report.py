"""The report in a real browser."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from emknn.command.inputs.dataset import Dataset
from emknn.command.report import document_map

MARKUP = '</script><img src=x onerror="document.title=1"><!-- $data'


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("chromium is not on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture
def visit(browser):
    """visit(file) opens a page offline; the test fails if it logs an error or asks for more."""
    page, problems, requests = browser.new_page(offline=True), [], []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: problems.append(message.text))
    page.on("request", lambda request: requests.append(request.url))

    def go(name):
        page.goto(Path(name).absolute().as_uri())
        return page

    yield go
    page.close()
    assert (problems, len(requests)) == ([], 1)


def point_at(page, row):
    """Move the mouse to a row's dot, and give the text of the row that the page then explains."""
    x, y = page.evaluate(f"rowAt[{row}]")
    page.locator("canvas").hover(position={"x": x, "y": y})
    return page.locator("#detail blockquote").text_content()


@pytest.mark.parametrize("language", ["corpus", "chinese"])
def test_classify_report(language, request, write, run, visit):
    corpus = request.getfixturevalue(language)
    write("in.csv", corpus.csv())
    run("classify in.csv --report report.html")
    page = visit("report.html")

    pictures = set()
    for button in page.locator("#steps button").all():
        button.click()
        page.evaluate("new Promise(requestAnimationFrame)")
        pictures.add(page.evaluate("canvas.toDataURL()"))
    assert len(pictures) == 4

    alike = [
        row[1]
        for row, label in zip(corpus.rows, corpus.truth, strict=True)
        if label == corpus.truth[30]
    ]
    assert point_at(page, 30) in alike
    assert corpus.truth[30] in page.locator("#detail .vote").first.text_content()
    assert page.locator("#groups tbody tr").count() == 3
    assert page.locator("#groups .term").count() >= 9
    assert page.locator("#curve polyline").count() == 1
    assert "accuracy" in page.locator("#trust").text_content()

    suggestion = page.locator("#next button").first
    suggestion.click()
    line = int(suggestion.text_content())
    assert page.locator("#detail blockquote").text_content() == corpus.rows[line - 2][1]


def test_texts_and_labels_stay_text(corpus, write, run, visit):
    for row, label in zip(corpus.rows, corpus.truth, strict=True):
        row[1:] = MARKUP + row[1], f"<img src={label}>"
    write("<b>.csv", corpus.csv())
    run("evaluate <b>.csv --repeats 1 --report report.html")
    page = visit("report.html")
    assert point_at(page, 30).startswith(MARKUP)
    assert (page.title(), page.locator("img").count()) == ("Labels for <b>.csv", 0)
    assert "<img src=food>" in page.locator(".confusion").text_content()


def test_cluster_report(blobs, run, visit):
    np.save("in.npy", blobs)
    run("cluster in.npy -k 2 --report report.html")
    page = visit("report.html")
    assert point_at(page, 100).startswith("column_1 = ")
    assert "cluster 1" in page.locator("#detail").text_content()
    assert page.locator("#groups td.number").all_text_contents() == ["80", "40"]


def test_a_large_input_is_sampled_with_its_labelled_rows(corpus, write, run, monkeypatch):
    monkeypatch.setattr(document_map, "MOST_ROWS", 30)
    write("in.csv", corpus.csv())
    run("classify in.csv --report report.html")
    page = Path("report.html").read_text("utf-8")
    content = json.loads(re.search(r'json">(.*?)</script>', page)[1])
    assert len(content["points"]["number"]) == 30
    assert content["points"]["number"][:9] == list(range(2, 11))
    assert sum(group["size"] for group in content["groups"]) == 60


@pytest.mark.parametrize(
    "text", ["a" * 999, "中" * 999, "<" * 999, "\x01" * 999, "<" * 99 + "a" * 999]
)
def test_an_excerpt_keeps_to_its_share_of_the_page(text):
    excerpt = document_map.excerpt(Dataset("", None, [text], [], None), 0, 200)
    assert text.startswith(excerpt[:-1])
    assert (
        50
        < len(json.dumps(excerpt[:-1], ensure_ascii=False).replace("<", "\\u003c").encode())
        <= 202
    )
