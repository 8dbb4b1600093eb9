"""Tests keyboard input, persistence and undo on the page of `grader mark`, with one marker."""

import contextlib
import http.client
import shutil
import time
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from tests.support.cli_driver import WRITTEN_PART_ID, build_correct_source, build_incorrect_source
from tests.support.factories import EXAMPLES_DIRECTORY, replace_in_file, write_tree
from tests.support.marking_page import (
    CONTROL_ENTER_KEY,
    ESCAPE_KEY,
    MarkingPageDriver,
    read_marks,
    run_marking_server,
)
from tests.support.processes import run_batch
from tests.support.results import read_gradebook


@pytest.fixture
def page_driver(driver, browser):
    driver.run_batch(
        {
            "ann.py": build_correct_source("first"),
            "bo.py": build_incorrect_source("second"),
            "cy.py": build_correct_source("third"),
        }
    )
    with run_marking_server(driver.output_directory) as (url, _):
        yield MarkingPageDriver(browser, url)


def list_stored_marks(driver):
    """Return the (student, score, comment) of each Mark in the event log."""
    marks = read_marks(driver.output_directory)
    return [(mark.student, mark.score, mark.comment) for mark in marks]


@pytest.mark.slow
def test_keyboard_marks_persist_after_a_server_crash_and_a_regrade(browser, tmp_path, sandbox):
    download_directory, output_directory = write_tree(tmp_path / "in", {}), tmp_path / "out"
    notebook_path = download_directory / "ann.ipynb"
    shutil.copy(EXAMPLES_DIRECTORY / "hw1/right_notebook.ipynb", notebook_path)
    shutil.copytree(EXAMPLES_DIRECTORY / "hw1/right_modules", download_directory / "bo")
    run_batch(download_directory, "hw1", output_directory)
    with run_marking_server(output_directory) as (url, server):
        page_driver = MarkingPageDriver(browser, url).type_keys("]]]")
        expect(page_driver["#answer > ol math"].first).to_be_visible()
        page_driver.type_keys("125cStep 3 needs <b>the sign</b>.", CONTROL_ENTER_KEY)
        expect(page_driver["#answer img.page"]).to_be_visible()
        page_driver.type_keys("<Shift+Digit1>", "s7,5\n")
        assert page_driver["#count"].inner_text() == "2 of 2 done"
        assert page_driver.type_keys("<ArrowLeft>").score_text == "10"
        server.kill()
        assert "grader mark is still running" in page_driver.type_keys("f")["#stop"].inner_text()
        assert page_driver.score_text == "10"
    with run_marking_server(output_directory) as (url, _):
        assert MarkingPageDriver(browser, url + "#written_proof").score_text == "10"
    assert "Ran 2" in run_batch(download_directory, "hw1", output_directory, "--seed=5")
    rows = read_gradebook(output_directory).values()
    assert [(row["written_proof"], row["notes"]) for row in rows] == [("10", ""), ("7.5", "")]
    page_driver.page.goto((output_directory / "students/bo/feedback.html").as_uri())
    assert "7.5 / 15" in page_driver["#written_proof"].inner_text()
    assert "Step 3 needs <b>the sign</b>." in page_driver["#written_proof"].inner_text()

    # An edit of the code leaves the mark valid. An edit of the written answer requires a review.
    replace_in_file(notebook_path, "def ridge(", "def ridge( ")
    assert "Need a person" not in run_batch(download_directory, "hw1", output_directory)
    replace_in_file(notebook_path, "By induction", "Clearly")
    batch_output = run_batch(download_directory, "hw1", output_directory)
    assert "Need a person" in batch_output
    assert "ann: written_proof: the work has changed" in batch_output
    assert read_gradebook(output_directory)["ann"]["written_proof"] == "10"


def test_server_binds_to_loopback_and_requires_the_token_and_a_local_host_header(driver):
    driver.run_batch({"ann.py": build_correct_source("a")})
    with run_marking_server(driver.output_directory) as (url, server):
        url_parts = urlsplit(url)
        sockets = psutil.Process(server.pid).net_connections()
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}

        def get_status(path, host="localhost"):
            with contextlib.closing(http.client.HTTPConnection(url_parts.netloc)) as connection:
                connection.request("GET", path, headers={"Host": host})
                return connection.getresponse().status

        assert get_status(url_parts.path + "class") == 200
        assert [get_status("/"), get_status("/class"), get_status("/wrong/class")] == [404] * 3
        assert get_status(url_parts.path + "class", "elsewhere.example") == 400


def test_invalid_or_unconfirmed_keyboard_input_does_not_change_a_score(page_driver, driver):
    assert "from 0 to 4" in page_driver.type_keys("s16\n").status_text
    assert page_driver.type_keys("\n1\n").selected_student == "ann"
    assert page_driver.type_keys(ESCAPE_KEY).score_text == ""
    page_driver.type_keys("a fair cop, 1 or 0", CONTROL_ENTER_KEY)
    assert "“a” is not a shortcut" in page_driver["#stop"].inner_text()
    assert page_driver.type_keys(ESCAPE_KEY).comment_text == ""
    assert page_driver.type_keys("s1", ESCAPE_KEY).score_text == ""
    page_driver.type_keys("s3").click_action("nextStudent")
    assert (page_driver.selected_student, list_stored_marks(driver)) == ("ann", [])
    assert page_driver.type_keys(ESCAPE_KEY, "fz").score_text == "4"
    assert page_driver.select_answer("error").type_keys("z").score_text == "6"
    assert list_stored_marks(driver) == [("ann", 4, "")]

    comment = "Too short.\nfor 0 or 1 points, prove it"
    page_driver.select_answer(WRITTEN_PART_ID).type_keys("c" + comment)
    assert len(list_stored_marks(driver)) == 1
    page_driver.type_keys(ESCAPE_KEY)
    assert list_stored_marks(driver)[1:] == [("ann", None, comment)]
    assert page_driver.score_text == "4"

    page_driver.click_element("#whole summary").type_keys("\n2")
    assert page_driver.selected_student == "bo"
    assert list_stored_marks(driver)[2:] == [("bo", 1, "")]
    page_driver["#next"].dblclick()
    assert page_driver.wait_until_idle().selected_student == "cy"

    page_driver.type_keys("cMine", ESCAPE_KEY, "<ArrowRight>", "1", "<ArrowLeft>", "r")
    assert (page_driver.score_text, page_driver.comment_text) == ("1", f"Mine\n{comment}")


@pytest.mark.slow
def test_keys_typed_during_a_pending_request_apply_to_the_intended_student(page_driver, driver):
    page, pending_routes = page_driver.page, []
    page.route("**/hand_out", lambda route: pending_routes.append(route))

    def wait_for_request():
        while not pending_routes:
            page.wait_for_timeout(10)

    def resume_request():
        wait_for_request()
        pending_routes.pop().continue_()
        page_driver.wait_until_idle()

    page.keyboard.type("1cfor ann 2")
    page.keyboard.press("Control+Enter")
    page.keyboard.type("s1,5\ncfor bxo")
    for key in "ArrowLeft", "Backspace", "Escape":
        page.keyboard.press(key)
    resume_request()
    page.click("#next")
    page.click("#comment")
    wait_for_request()
    page.keyboard.insert_text("第三")  # Like an input method, this sends no key event.
    page.keyboard.type(" for cy")
    resume_request()
    page_driver.type_keys(ESCAPE_KEY)
    assert list_stored_marks(driver) == [
        ("ann", 3, ""),
        ("ann", None, "for ann 2"),
        ("bo", 1.5, ""),
        ("bo", None, "for bo"),
        ("cy", None, "第三 for cy"),
    ]


@pytest.mark.slow
def test_comment_without_a_score_appears_in_feedback_as_previewed(page_driver, driver):
    comment = "k*rho <= theta* costs $5 and $10\n# _not_ `code`, but $k^2$"
    page_driver.type_keys("c" + comment)
    expect(page_driver["#preview math"]).to_have_count(1)
    preview_text = page_driver["#preview"].inner_text()
    assert preview_text.startswith(comment.removesuffix("$k^2$"))
    page_driver.type_keys(ESCAPE_KEY).select_answer("error").type_keys("cNeat", ESCAPE_KEY)
    feedback_path = driver.output_directory / "students/ann/feedback.html"
    for _ in range(300):  # The server rewrites the reports asynchronously.
        if "Neat" in feedback_path.read_text("utf-8"):
            break
        time.sleep(0.1)
    page_driver.page.goto(feedback_path.as_uri())
    assert page_driver[".comment"].all_inner_texts() == ["Neat", preview_text]


def test_score_override_requires_a_reason_and_changes_the_border_color(page_driver, driver):
    def get_border_color():
        return page_driver["#score"].evaluate("field => getComputedStyle(field).borderColor")

    page_driver.select_answer("error", 1)
    automatic_color = get_border_color()
    assert "needs a reason" in page_driver.type_keys("s3\n\n").status_text
    assert (page_driver.selected_student, list_stored_marks(driver)) == ("bo", [])
    page_driver.type_keys("cOnly the mean", ESCAPE_KEY)
    assert page_driver["#standing"].inner_text() == "Override. The checks gave 0."
    assert get_border_color() != automatic_color
    page_driver["#comment"].fill("")
    assert "needs a reason" in page_driver.type_keys(ESCAPE_KEY)["#stop"].inner_text()
    assert page_driver.type_keys(ESCAPE_KEY).comment_text == "Only the mean"
    page_driver.type_keys("x")
    assert (page_driver.score_text, page_driver.comment_text) == ("0", "")
    assert get_border_color() == automatic_color
    page_driver.type_keys("u")
    assert (page_driver.score_text, page_driver.comment_text) == ("3", "Only the mean")
    page_driver.select_answer(student=0).select_answer(student=1).type_keys("0\n")
    assert "needs a reason" in page_driver.status_text
    assert 0 not in [score for _, score, _ in list_stored_marks(driver)]
    assert page_driver.click_action("setScore").status_text == "Saved"


@pytest.mark.slow
def test_reload_undo_and_redo_restore_the_selected_student_and_the_mark(page_driver, driver):
    def get_form_state():
        return page_driver.selected_student, page_driver.score_text, page_driver.comment_text

    page_driver.type_keys("1\n2cHalf a thou").reload_page()
    assert get_form_state() == ("bo", "1", "Half a thou")
    page_driver.type_keys("ght", CONTROL_ENTER_KEY, "u")
    assert get_form_state() == ("bo", "1", "")
    page_driver.type_keys("<Control+z>", "u")
    assert get_form_state() == ("ann", "", "")
    assert page_driver["[data-do=undo]"].is_disabled()
    assert set(driver.report_totals().values()) == {"waiting"}
    page_driver.click_action("redo").click_action("redo").click_action("redo")
    assert get_form_state() == ("bo", "1", "Half a thought")
    assert driver.report_totals() == {"ann": "9", "bo": "1", "cy": "waiting"}


@pytest.mark.slow
def test_csv_import_preserves_comments_entered_on_the_page(page_driver, driver):
    exported_sheet = driver.root / "sheet.csv"
    driver.run_command("mark", "--to-csv", exported_sheet)
    page_driver.type_keys("1cFor ann", CONTROL_ENTER_KEY, "cFor bo", ESCAPE_KEY)
    custom_sheet = driver.write_file("own.csv", f"student,part,score\nann,{WRITTEN_PART_ID},2\n")
    driver.run_command("mark", "--from-csv", custom_sheet)
    replace_in_file(
        exported_sheet, f"bo,,{WRITTEN_PART_ID},,4,", f"bo,,{WRITTEN_PART_ID},1,4,From the sheet"
    )
    driver.run_command("mark", "--from-csv", exported_sheet)
    expect(page_driver["#comment"]).to_have_value("For bo\nFrom the sheet")
    assert page_driver.score_text == "1"
    page_driver.select_answer(student=0)
    assert (page_driver.score_text, page_driver.comment_text) == ("2", "For ann")
