"""Tests the content and layout of the feedback page and the class page in Chromium."""

import pypdfium2
import pytest

from tests.support.cli_driver import WRITTEN_PART_ID, build_correct_source
from tests.support.factories import CORRECT_MSE_SOURCE, build_hw1_module, write_tree
from tests.support.markers import mark_case_slow
from tests.support.processes import run_batch

pytestmark = pytest.mark.extended

XSS_PAYLOAD = (
    '</pre></script><img src=x onerror="document.title=`ran`"><script>document.title=`ran`</script>'
)


def open_page(browser, path, width=1200):
    page = browser.new_page(viewport={"width": width, "height": 700})
    page.goto(path.as_uri())
    return page


@pytest.mark.parametrize("width", [mark_case_slow(1200), 360], ids="width={}".format)
def test_feedback_page_is_self_contained_and_shows_the_root_cause_first(
    browser, example_results, width
):
    page, request_urls = browser.new_page(viewport={"width": width, "height": 800}), []
    page.on("request", lambda request: request_urls.append(request.url))
    page.goto((example_results / "students/mean_not_sum/feedback.html").as_uri())
    assert len(request_urls) == 1
    assert page.locator(".score").inner_text() == "61 / 66 so far"
    first_finding = page.locator(".first li").first
    assert "a sum, not a mean" in first_finding.inner_text()
    assert first_finding.bounding_box()["y"] < 500
    assert first_finding.locator("math").bounding_box()["width"] > 10
    open_part_ids = page.locator(".part[open]").evaluate_all("parts => parts.map(({ id }) => id)")
    assert open_part_ids == ["huber_gradient"]
    for summary in page.locator(".part:not([open]) > summary").element_handles():
        summary.click()
    assert "it passes with a right huber_loss" in page.locator("#huber_descent").inner_text()
    assert page.locator("figure > svg").count() == 7
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    collapsed_details = page.locator(".finding > details:not([open]) dl").first
    assert not collapsed_details.evaluate("node => node.checkVisibility()")
    page.emulate_media(media="print")
    assert collapsed_details.evaluate("node => node.checkVisibility()")


@pytest.mark.parametrize("width", [1200, mark_case_slow(360)], ids="width={}".format)
def test_class_page_fits_the_viewport_and_sorts_and_filters_students(
    browser, example_results, width
):
    page = browser.new_page(viewport={"width": width, "height": 800})
    page.goto((example_results / "index.html").as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert "Need a person (2)" in page.inner_text("body")
    student_links = page.locator(".mistake", has_text="laplace_nll").locator("a")
    assert student_links.all_inner_texts() == ["algebra_slips", "unlisted_slips"]
    page.get_by_role("button", name="Automatic").click()
    assert page.locator("#students td:nth-child(3)").all_inner_texts()[:4] == ["…", "…", "26", "57"]
    page.fill("#search", "POCKET")
    page.locator("#students tr:visible a").click()
    assert page.title().startswith("pocket_slips")


def test_reports_escape_html_in_student_ids_file_names_and_source(
    browser, starter_assignment, tmp_path
):
    source = (
        f"def mean_squared_error(*args):\n    print({XSS_PAYLOAD!r})\n"
        f"    raise ValueError({XSS_PAYLOAD!r})\n{XSS_PAYLOAD}"
    )
    student = "<img src=x onerror=alert(1)>#?"
    files = {f"{student}/<b>.py": source, f"{student}/<i>.ipynb": ""}
    run_batch(write_tree(tmp_path / "in", files), starter_assignment, tmp_path / "out")
    page = browser.new_page()
    page.goto((tmp_path / "out/index.html").as_uri())
    assert page.locator("img, li i").count() == 0
    page.locator("tbody a").click()
    assert XSS_PAYLOAD in page.inner_text("body")
    assert page.locator("img, script").count() == 0


def test_class_page_lists_pending_reviews_before_statistics_and_prints_every_column(
    browser, example_results
):
    page = open_page(browser, example_results / "index.html")
    headings = page.locator("h2").all_inner_texts()
    assert headings[:3] == ["Need a person (2)", "The mean for each part", "Commonest mistakes"]
    assert page.locator(".cause a").all_inner_texts() == ["broken_json", "only_a_pdf"]
    assert "Least squares 2\xa0waiting\t\n\t1.8 / 2" in page.inner_text("#means")
    mistakes_text = page.locator("#mistakes").text_content()
    for fragment in "determinant_decides_definiteness", "time limit", "ended the Python process":
        assert fragment in mistakes_text
    assert "20 to under 30\t\n\t1" in page.inner_text(".histogram")
    pdf = pypdfium2.PdfDocument(page.pdf(prefer_css_page_size=True))
    last_page_text = "".join(pdf[len(pdf) - 1].get_textpage().get_text_range().split())
    column_headers = page.locator("th").all_inner_texts()
    assert column_headers
    for header in column_headers:
        assert "".join(header.split()) in last_page_text


@pytest.mark.slow
def test_large_class_page_has_sticky_headers_and_accent_insensitive_search(browser, driver):
    names = ["José Núñez", "Łukasz Søren", *(f"Made Up{index}" for index in range(250))]
    roster_rows = "".join(f"s{index:03},{name}\n" for index, name in enumerate(reversed(names)))
    source_template = CORRECT_MSE_SOURCE.replace("np.mean", "undefined_{}")
    files = {f"s25{index}.py": source_template.format(index) for index in (0, 1)}
    driver.run_batch(files, roster=f"ID,Name\n{roster_rows}")
    page = open_page(browser, driver.output_directory / "index.html")
    assert "2 × mean_squared_error: It stops with NameError" in page.inner_text("#mistakes")
    assert "José Núñez (s251)" in page.inner_text("#mistakes")
    page.locator("tbody tr:visible").last.scroll_into_view_if_needed()
    assert 0 <= page.locator("th").first.bounding_box()["y"] < 700
    for query, expected_student in ("nunez, JOSE ", "s251"), (" lukasz soren", "s250"):
        page.fill("#search", query)
        assert page.locator("#students a:visible").all_inner_texts() == [expected_student]


def test_feedback_for_a_corrupt_notebook_gives_a_remedy_and_no_parser_error(
    browser, example_results
):
    page = open_page(browser, example_results / "students/broken_json/feedback.html")
    assert "cut short or damaged" in page.inner_text("#unreadable")
    assert "What to do:" in page.inner_text("#unreadable")
    assert "JSON" not in page.inner_text("body")
    assert page.locator("h2").count() == 0


@pytest.mark.slow
def test_feedback_priorities_list_root_causes_and_reflect_manual_marks(browser, driver):
    source = build_hw1_module(
        "def predict(theta, X):\n    return np.where(X @ theta > 0, 1, -1)",
        "def least_squares(X, y):\n    return (X，y)",
        "def mistake_bound(theta_star, X, y):\n    return len(y) + X.sum()",
        "def ridge(X, y, lam):\n    raise NotImplementedError",
    )
    run_batch(write_tree(driver.root / "in", {"ann.py": source}), "hw1", driver.output_directory)

    def list_priorities():
        page = open_page(browser, driver.output_directory / "students/ann/feedback.html")
        return page.locator(".first a").all_inner_texts()

    assert list_priorities() == ["least_squares", "predict", "mistake_bound"]
    driver.import_marks({"ann": 2}, "least_squares", "Only a comma")
    driver.import_marks({"ann": 9}, "perceptron_bound", "Forgiven")
    driver.import_marks({"ann": 1}, "concepts", "Copied")
    assert list_priorities() == ["predict", "ridge", "Concepts"]


@pytest.mark.slow
def test_long_formulas_do_not_overflow_a_narrow_viewport(browser, driver):
    driver.run_batch({"ann.py": build_correct_source("a")})
    terms = " + ".join(f"x_{{{index}}}^2" for index in range(30))
    driver.import_marks({"ann": 1}, WRITTEN_PART_ID, f"${terms}$ and $$\\frac{{{terms}}}{{2}}$$")
    page = open_page(browser, driver.output_directory / "students/ann/feedback.html", 340)
    assert page.evaluate("document.documentElement.scrollWidth") == 340
    boxes = [formula.bounding_box() for formula in page.locator(".comment > .formula math").all()]
    assert len(boxes) > 3
    assert all(box["x"] + box["width"] <= 340 for box in boxes)
