"""The page as Chromium shows it."""

import os
import shutil

import polars as pl
import pytest

from mlstrat_sql.reporting import report

MARKUP = "</text><i>&amp;\"'"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
# How large the charts' text is on the screen, and how far any of it leaves its chart.
MEASURE_TEXT = """() => [...document.querySelectorAll('svg text')].map(text => {
    const own = text.getBoundingClientRect(), chart = text.closest('svg').getBoundingClientRect();
    const matrix = text.getScreenCTM();
    const size = parseFloat(getComputedStyle(text).fontSize) * Math.hypot(matrix.a, matrix.b);
    return [size, Math.max(chart.left - own.left, own.right - chart.right)];
})"""


@pytest.fixture
def page():
    if (program := shutil.which("chromium") or shutil.which("chromium-browser")) is None:
        assert os.environ.get("CI") != "true", "CI needs Chromium on its PATH."
        pytest.skip("There is no Chromium on the PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=QUIET).new_page()


def test_the_page_stands_alone_fits_and_keeps_names_as_text(results, page, tmp_path):
    metric, path = f"m{MARKUP}", tmp_path / "report.html"
    rows = results.rename({"spend": metric}).with_columns(
        pl.col("arm").replace("treatment", f"a{MARKUP}"),
        pl.col("country").replace("DE", MARKUP + "long" * 40),
    )
    study = {"metrics": metric, "score": "score", "by": "country", "balance": "country"}
    report(rows, unit="id", **study, title=f"</title>{MARKUP}", path=path)
    requests, complaints = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.goto(path.as_uri())

    assert (requests, complaints) == ([path.as_uri()], [])
    assert page.locator("i, script").count() == 0
    assert page.inner_text("h1") == f"</title>{MARKUP}"
    assert page.inner_text("#answer h2").startswith(f"The arm a{MARKUP} raised {metric} by")
    assert f"Effect on {metric}" in page.locator("svg text").all_text_contents()
    assert page.locator("svg").count() == 5
    page.click("#sql summary")
    assert '"m</text><i>&amp;""\'"' in page.inner_text("#sql pre")
    for width in (1280, 375):
        page.set_viewport_size({"width": width, "height": 700})
        page.evaluate("scrollTo(0, 0)")
        assert page.evaluate("document.documentElement.scrollWidth") == width
        assert page.locator("#answer h2").bounding_box()["y"] < 300
        sizes, overhangs = zip(*page.evaluate(MEASURE_TEXT), strict=True)
        assert min(sizes) >= 9
        assert max(overhangs) <= 1
