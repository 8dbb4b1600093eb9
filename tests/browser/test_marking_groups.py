"""Tests marking of group submissions on the marking page."""

import pytest

from tests.support.cli_driver import build_correct_source, build_incorrect_source
from tests.support.marking_page import ESCAPE_KEY, MarkingPageDriver, run_marking_server
from tests.support.results import read_feedback_page

pytestmark = pytest.mark.extended

TEAM_ROSTER = "ID,Group\nann,Team Red\nbo,Team Blue\ncy,Team Red\ndi,Team Blue\n"


@pytest.mark.slow
def test_marking_page_saves_team_marks_and_per_member_overrides(driver, browser):
    files = {"ann.py": build_correct_source("red"), "di.py": build_incorrect_source("blue")}
    driver.run_batch(files, roster=TEAM_ROSTER)
    with run_marking_server(driver.output_directory) as (url, _):
        page_driver = MarkingPageDriver(browser, url).type_keys("2\nfcWell done, all", ESCAPE_KEY)
        assert page_driver["#count"].inner_text() == "2 of 2 done"
        page_driver.page.select_option("#student", label="cy, alone (of Team Red)")
        page_driver.wait_until_idle()
        assert "in place of their team" in page_driver["#comment-label"].inner_text()
        assert page_driver.type_keys("0cWas away", ESCAPE_KEY).score_text == "0"
        page_driver.page.select_option("#student", label="ann, alone (of Team Red)")
        page_driver.type_keys("cYou led it", ESCAPE_KEY)
    assert "Well done, all\nYou led it" in read_feedback_page(driver.output_directory, "ann")
    assert driver.export_scores() == {"ann": "10", "bo": "1", "cy": "6", "di": "1"}
