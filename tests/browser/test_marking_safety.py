"""Tests that an action on the page of `grader mark` changes only the marks that it targets."""

import time

import pytest

from tests.support.cli_driver import WRITTEN_PART_ID, build_correct_source, build_incorrect_source
from tests.support.factories import CORRECT_MSE_SOURCE, SUMMED_MSE_SOURCE, replace_in_file
from tests.support.marking_page import (
    CONTROL_ENTER_KEY,
    ESCAPE_KEY,
    MarkingPageDriver,
    run_marking_server,
)
from tests.support.results import read_csv, read_gradebook
from tests.support.starter_paths import CHECKS_PATH, REFERENCE_PATH

pytestmark = pytest.mark.extended

DOUBLE_FUNCTION_SOURCE = "\n\ndef double(x):\n    return 2 * x\n"
DOUBLE_CHECK_SOURCE = (
    '\n\n@check("double")\ndef doubles(rng):\n    """Doubling"""\n    yield (3.0,)\n'
)


def grade_three_students(driver):
    driver.run_batch(
        {
            "ann.py": build_correct_source("a"),
            "bo.py": build_incorrect_source("b"),
            "cy.py": build_correct_source("c"),
        }
    )


@pytest.fixture
def graded_driver(restore_driver):
    return restore_driver(grade_three_students)


@pytest.fixture
def page_driver(graded_driver, browser):
    with run_marking_server(graded_driver.output_directory) as (url, _):
        yield MarkingPageDriver(browser, url, "AB")


def report_part_scores(driver, part_id=WRITTEN_PART_ID):
    """Run `grader report`, and return the column `part_id` of the gradebook."""
    driver.run_command("report")
    return [row[part_id] for row in read_gradebook(driver.output_directory).values()]


def type_keys_with_timestamp(page_driver, text, timestamp):
    """Send `text` with a fixed event `timestamp`, so that pauses do not depend on the machine."""
    cdp_session = page_driver.page.context.new_cdp_session(page_driver.page)
    for key in text:
        event = {"key": key, "timestamp": timestamp}
        cdp_session.send("Input.dispatchKeyEvent", event | {"type": "keyDown", "text": key})
        cdp_session.send("Input.dispatchKeyEvent", event | {"type": "keyUp"})
    return page_driver.wait_until_idle()


def test_replacing_an_item_deselects_it_and_blocks_export_until_review(page_driver, graded_driver):
    page_driver.type_keys("f\n0\n0")
    graded_driver.edit_rubric(
        ("Applies the chain rule", "Applies the product rule to the regulariser")
    )
    assert "replaced since it was marked 4 / 4" in graded_driver.get_export_error()
    page_driver.reload_page().select_answer(student=0)
    assert 'only rewords "Applies the chain rule"' in page_driver["#doubt"].inner_text()
    assert page_driver["#items [aria-pressed=true]"].count() == 1
    page_driver.type_keys("v")
    assert graded_driver.report_totals()["ann"] == "7"


@pytest.mark.parametrize(
    ("option", "expected_scores", "expected_waiting_count"),
    [
        pytest.param("without", ["4", "4", "2"], 0, id="item not awarded"),
        pytest.param("with", ["5", "5", "3"], 0, id="item awarded"),
        pytest.param("review", ["4", "4", "2"], 3, id="review required"),
    ],
)
def test_adding_an_item_updates_typed_scores_and_item_selections_equally(
    page_driver, graded_driver, option, expected_scores, expected_waiting_count
):
    page_driver.type_keys("f\ns4\n\ns2\n", "i").click_action("addItem")
    page_driver.type_keys("States the shapes", "<Tab>", "1")
    page_driver["#marked"].select_option(option)
    page_driver.click_element("#new-worth").click_action("saveItems")
    assert report_part_scores(graded_driver) == expected_scores
    assert list(graded_driver.report_totals().values()).count("waiting") == expected_waiting_count


def test_removing_an_item_requires_review_of_a_manually_entered_partial_score(
    page_driver, graded_driver
):
    page_driver.type_keys("f\ns4\n\ns2\n", "i").click_element("#item-rows button")
    page_driver["#marked"].select_option("without")
    page_driver.click_element("#new-worth").click_action("saveItems")
    assert "1 mark must be reviewed" in page_driver.status_text
    assert graded_driver.report_totals() == {"ann": "9", "bo": "3", "cy": "waiting"}


def test_group_mark_is_idempotent_and_resolves_only_the_checks_of_its_group(driver, browser):
    additions = {REFERENCE_PATH: DOUBLE_FUNCTION_SOURCE, CHECKS_PATH: DOUBLE_CHECK_SOURCE}
    for relative_path, addition in additions.items():
        path = driver.assignment_directory / relative_path
        path.write_text(path.read_text() + addition)
    driver.edit_rubric(
        ('large", points = 4 },', 'large", points = 1 },\n{ id = "doubles", points = 3 },')
    )
    incorrect_source = SUMMED_MSE_SOURCE + DOUBLE_FUNCTION_SOURCE.replace("2 * x", "x")
    driver.run_batch(
        {
            "ann.py": incorrect_source,
            "bo.py": incorrect_source + "#",
            "cy.py": CORRECT_MSE_SOURCE + DOUBLE_FUNCTION_SOURCE,
        }
    )

    def open_group(function_name):
        selector = f"#groups button:has(code:text-is('{function_name}'))"
        page_driver.type_keys("g").click_element(selector)

    def mark_group(function_name, mode, points=None):
        """Mark every student who fails `function_name`, and return the displayed score."""
        open_group(function_name)
        page_driver["#group-all"].check()
        page_driver["#group-mode"].select_option(mode)
        if points:
            page_driver["#group-points"].fill(points)
        page_driver["#group-comment"].fill(f"About {function_name}")
        assert page_driver.click_action("markGroup").status_text == "Saved for 2 students"
        return page_driver.score_text

    def list_resolved_groups():
        titles = page_driver.type_keys("g")["#groups button:has-text('✓')"].all_inner_texts()
        page_driver.type_keys(ESCAPE_KEY)
        return [title.split("×")[1].split(":")[0].strip() for title in titles]

    with run_marking_server(driver.output_directory) as (url, _):
        page_driver = MarkingPageDriver(browser, url + "#error").select_answer(student=0)
        assert [mark_group("mean_squared_error", "passed") for _ in range(2)] == ["3", "3"]
        assert list_resolved_groups() == ["mean_squared_error"]
        driver.run_command("mark", "--to-csv", sheet_path := driver.root / "sheet.csv")
        replace_in_file(sheet_path, "ann,,error,3,6,About", "ann,,error,3,6,More about")
        driver.run_command("mark", "--from-csv", sheet_path)
        page_driver.reload_page()
        open_group("double")
        assert page_driver["#members input:checked"].count() == 2
        page_driver.type_keys(ESCAPE_KEY)
        assert [mark_group("double", "add", "1") for _ in range(2)] == ["4", "4"]
        assert len(list_resolved_groups()) == 2
        assert mark_group("double", "passed") == "6"
        assert page_driver.type_keys("uuu").score_text == "3"
        assert list_resolved_groups() == ["mean_squared_error"]
    assert report_part_scores(driver, "error") == ["3", "3", "6"]


def test_clearing_an_override_removes_only_its_reason_from_the_comment(page_driver, browser):
    other_page_driver = MarkingPageDriver(browser, page_driver.page.url, "CD")
    other_page_driver.select_answer("error", 1).type_keys("cBefore", ESCAPE_KEY)
    page_driver.reload_page().select_answer("error", 1)
    page_driver.type_keys("0cThe reason", ESCAPE_KEY, "s4\n")
    other_page_driver.reload_page().type_keys("cAfter", ESCAPE_KEY)
    page_driver.reload_page()
    assert (page_driver.score_text, page_driver.comment_text) == ("4", "Before\nThe reason\nAfter")
    page_driver.type_keys("x")
    assert (page_driver.score_text, page_driver.comment_text) == ("0", "Before\nAfter")
    page_driver.type_keys("u")
    assert (page_driver.score_text, page_driver.comment_text) == ("4", "Before\nThe reason\nAfter")


def test_comment_correction_offer_expires_on_navigation(page_driver, graded_driver):
    def export_comments():
        sheet_path = graded_driver.root / f"{time.monotonic_ns()}.csv"
        graded_driver.run_command("mark", "--to-csv", sheet_path)
        return [row["comment"] for row in read_csv(sheet_path) if row["part"] == WRITTEN_PART_ID]

    page_driver.type_keys("cSing", CONTROL_ENTER_KEY, "<Shift+Digit1>", "\n", "<Shift+Digit1>")
    page_driver["#comment"].fill("Only for cy")
    page_driver.type_keys(ESCAPE_KEY)
    assert "Replace it with “Only for cy”?" in page_driver["#offer"].inner_text()
    assert page_driver.type_keys("<ArrowLeft>")["#offer"].is_hidden()
    page_driver.type_keys("e", ESCAPE_KEY)
    assert export_comments() == ["Sing", "Sing", "Only for cy"]
    page_driver["#comment"].fill("Sign")
    page_driver.type_keys(ESCAPE_KEY).type_keys("e")
    assert export_comments() == ["Sign", "Sign", "Only for cy"]


def test_prose_typed_outside_a_text_field_changes_no_mark_or_item(page_driver, graded_driver):
    page_driver.type_keys("1\n2")
    phrases = [
        "fine work", "fix it", "2 marks off", "use rho", "uf oh", "rho", "x is 0", "good",
        "see above", "Incorrect", "0 for this", "fé",
    ]  # fmt: skip
    for index, phrase in enumerate(phrases, 1):
        type_keys_with_timestamp(page_driver, phrase, time.time() + 10 * index)
        page_driver.type_keys(CONTROL_ENTER_KEY)
        assert "is not a shortcut here" in page_driver["#stop"].inner_text(), phrase
        assert page_driver.type_keys(ESCAPE_KEY).selected_student == "bo", phrase
        assert (page_driver.score_text, page_driver.comment_text) == ("1", ""), phrase
    assert report_part_scores(graded_driver) == ["3", "1", "waiting"]
    assert not (graded_driver.output_directory / "rubric.toml").exists()


def test_rejected_prose_does_not_revert_a_shortcut_typed_before_a_pause(page_driver):
    start_time = time.time()
    type_keys_with_timestamp(page_driver, "f", start_time)
    type_keys_with_timestamp(page_driver, "x is wrong", start_time + 5)
    assert "This answer has 4 / 4" in page_driver["#stop"].inner_text()
    assert page_driver.score_text == "4"
