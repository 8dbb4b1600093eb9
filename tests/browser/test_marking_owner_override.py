"""Tests the marking page while `grader assign` changes the owner of the displayed attempt."""

import pytest

from tests.support.cli_driver import build_correct_source
from tests.support.marking_page import MarkingPageDriver, run_marking_server

pytestmark = pytest.mark.extended


@pytest.mark.slow
def test_mark_is_saved_for_the_new_owner_when_the_displayed_attempt_is_reassigned(driver, browser):
    roster = "ID,Name\nann,Ann\nbo,Bo\ncy,Cy\n"
    driver.run_batch({"b0.py": build_correct_source("b")}, roster=roster)
    with run_marking_server(driver.output_directory) as (url, _):
        page_driver = MarkingPageDriver(browser, url)
        driver.run_command("assign", "b0", "bo")
        page_driver.type_keys("f")
        assert (page_driver.selected_student, page_driver.score_text) == ("bo", "4")
    assert driver.export_scores()["bo"] == "10"
