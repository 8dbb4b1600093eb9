"""Tests how the page of `grader mark` renders, escapes and anonymises submitted answers."""

import base64
import io

import pytest
from matplotlib.figure import Figure
from playwright.sync_api import expect

from tests.support.cli_driver import WRITTEN_PART_ID
from tests.support.factories import (
    CORRECT_MSE_SOURCE,
    SUMMED_MSE_SOURCE,
    build_markdown_cell,
    build_notebook,
    write_tree,
)
from tests.support.marking_page import ESCAPE_KEY, MarkingPageDriver, run_marking_server
from tests.support.processes import run_batch

pytestmark = pytest.mark.extended

ANSWER_HEADING = "### Written 1\n"
XSS_PAYLOAD = r"""<script>document.title = 'ran'</script><img src=x onerror="document.title = 'ran'">
[link](javascript:alert(1)) ![](http://127.0.0.1:9/beacon.png)
$\text{</math><img src=x onerror=alert(1)>} \href{javascript:alert(1)}{x}$ the end"""


def build_png(width):
    """Return a blank PNG image that is `width` pixels wide."""
    Figure((width / 100, 0.2), dpi=100).savefig(buffer := io.BytesIO(), format="png")
    return buffer.getvalue()


def list_image_widths(locator):
    return locator.evaluate_all("images => images.map((image) => image.naturalWidth)")


def test_submitted_html_is_escaped_and_html_files_are_served_as_attachments(browser, driver):
    notebook = build_notebook(
        CORRECT_MSE_SOURCE + f"r'''{XSS_PAYLOAD}'''",
        build_markdown_cell(ANSWER_HEADING + XSS_PAYLOAD),
        {"cell_type": "raw", "source": XSS_PAYLOAD},
    )
    driver.run_batch(
        {"ann/a.ipynb": notebook, "ann/a.html": "<script>1</script>", "ann/<img src=x>.py": ""}
    )
    with run_marking_server(driver.output_directory) as (url, _):
        page_driver = MarkingPageDriver(browser, url).type_keys("w")
        assert page_driver["#answer"].inner_text().count("the end") == 5
        assert page_driver["#answer :is(script, [onerror], [href^=java], [src])"].count() == 0
        download_url = page_driver[".download"].first.get_attribute("href")
        response = page_driver.page.request.get(download_url)
        assert response.headers["content-disposition"].startswith("attachment")
        assert "script-src 'self'" in response.headers["content-security-policy"]


@pytest.mark.slow
def test_answer_text_formulas_and_images_are_rendered_for_each_notebook_layout(browser, driver):
    answer = "k*rho is at most theta*, so it ends"
    heading_cell = build_markdown_cell(ANSWER_HEADING)
    image_cell = build_markdown_cell(
        f"{ANSWER_HEADING}![](attachment:my scan.png) ![](figs/Plot%201.png) "
        '<img src="C:\\me\\b.png" width=9>\n'
        f"![](data:image/png;base64,{base64.b64encode(build_png(40)).decode()}) ![](gone.png)",
        attachments={"my scan.png": {"image/png": base64.b64encode(build_png(30)).decode()}},
    )
    output_lines = [f"step {step}: [0.1, 0.2, 0.3, 0.4, 0.5, 0.6]\n" for step in range(450_000)]
    large_output_cell = {
        "cell_type": "code",
        "source": CORRECT_MSE_SOURCE,
        "outputs": [{"text": output_lines}],
    }
    complete_notebook = build_notebook(
        CORRECT_MSE_SOURCE,
        build_markdown_cell(f"{ANSWER_HEADING}`{answer}` and more words"),
        CORRECT_MSE_SOURCE,
    )
    notebook_by_student = {
        "a_raw": build_notebook(
            CORRECT_MSE_SOURCE, heading_cell, {"cell_type": "raw", "source": answer}
        ),
        "b_comments": build_notebook(CORRECT_MSE_SOURCE, heading_cell, f"## Note\n# {answer}"),
        "c_beside_code": build_notebook(heading_cell, f"{CORRECT_MSE_SOURCE}# {answer}"),
        "d_own_heading": build_notebook(
            CORRECT_MSE_SOURCE, f"# Written 1: {answer}\n# Written 2: not this"
        ),
        "e_no_heading": build_notebook(f'{CORRECT_MSE_SOURCE}"""{answer}"""'),
        "f_huge": build_notebook(
            large_output_cell, build_markdown_cell(f"{ANSWER_HEADING}`{answer}`")
        ),
        "g_cut_short": complete_notebook[: complete_notebook.index(b"more words")],
    }
    assert len(notebook_by_student["f_huge"]) > 20e6
    formulas = r"$$\begin{aligned} a &= b \label{x} \\ &= c \end{aligned}$$ and \(d^2\)"
    formulas += " so \\begin{align}e &\\end{align}\n\n| $|f|$ | kept |\n|-|-|"
    formula_cell = build_markdown_cell(ANSWER_HEADING + formulas)
    files = {f"{student}/a.ipynb": notebook for student, notebook in notebook_by_student.items()}
    files |= {
        "h/a.ipynb": build_notebook(CORRECT_MSE_SOURCE, formula_cell),
        "i/a.ipynb": build_notebook(CORRECT_MSE_SOURCE, image_cell),
        "i/figs/plot 1.png": build_png(10),
        "i/b.png": build_png(20),
    }
    driver.run_batch(files)
    with run_marking_server(driver.output_directory) as (url, _):
        page_driver = MarkingPageDriver(browser, url)
        for student in notebook_by_student:
            assert page_driver.selected_student == student
            assert answer in page_driver["#answer"].inner_text(), student
            assert "not this" not in page_driver["#answer"].inner_text()
            assert "def mean_squared_error" in page_driver.type_keys("w")["#whole"].inner_text()
            page_driver.type_keys("<ArrowRight>")
        operator_boxes = [element.bounding_box() for element in page_driver["#answer mtd mo"].all()]
        assert operator_boxes[0]["x"] == operator_boxes[1]["x"]
        assert operator_boxes[0]["y"] < operator_boxes[1]["y"]
        assert not set("&\\") & set(page_driver["#answer"].inner_text())
        assert page_driver["#answer th"].last.inner_text() == "kept"
        page_driver.type_keys("<ArrowRight>")
        assert list_image_widths(page_driver["#answer > p img"]) == [30, 10, 20, 40]
        assert "not handed in: gone.png" in page_driver["#answer"].inner_text()


@pytest.mark.slow
def test_anonymization_removes_the_name_and_id_from_file_names_and_notices(browser, driver):
    source = f"# Name: O'Lee, Zoë (s1234)\nimport zoe_olee_tools\n{SUMMED_MSE_SOURCE}"
    files = {
        "s1234/ZoeLee_hw.py": source,
        "s1234/Lee mine.py": SUMMED_MSE_SOURCE.replace("** 2", "** 4"),
        "s1234/Lee.pdf": "x",
    }
    driver.run_batch(files, roster="ID,Name\ns1234,Zoë O'Lee\n")
    with run_marking_server(driver.output_directory) as (url, _):
        page_driver = MarkingPageDriver(browser, url + "#error").type_keys("w")
        assert "was taken from Lee mine.py" in page_driver["#answer"].inner_text()
        assert "ZoeLee_hw.py" in page_driver["#answer"].inner_text()
        page_driver.type_keys("h").reload_page()
        for keys in "w", "]w", "g\n":
            page_driver.type_keys(*keys)
            html_and_url = (page_driver["html"].inner_html() + page_driver.page.url).lower()
            assert "lee" not in html_and_url
            assert "s1234" not in html_and_url
        expect(page_driver["#members"]).to_contain_text("np.sum")
        with page_driver.type_keys(ESCAPE_KEY).page.expect_download() as download:
            page_driver[".download"].first.click()
        assert download.value.suggested_filename == "file-2.pdf"


@pytest.mark.slow
def test_page_shows_the_figure_that_the_answer_section_generates(
    browser, starter_assignment, tmp_path
):
    plot_template = (
        "import matplotlib.pyplot as plt\nplt.figure(figsize=({}, 2))\nplt.plot([1, 2]);"
    )
    notebook = build_notebook(
        plot_template.format(2),
        build_markdown_cell("## Next"),
        CORRECT_MSE_SOURCE,
        plot_template.format(5),
        build_markdown_cell("### Written 1\nSee it."),
    )
    download_directory = write_tree(tmp_path / "in", {"ann.ipynb": notebook})
    run_batch(download_directory, starter_assignment, tmp_path / "out")
    with run_marking_server(tmp_path / "out") as (url, _):
        page = browser.new_page()
        page.goto(f"{url}#{WRITTEN_PART_ID}")
        page.locator("#figures img").wait_for()
        assert list_image_widths(page.locator("#figures img")) == [550]
