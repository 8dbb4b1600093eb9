"""Tests concurrent markers, rubric item edits and group marks in `grader mark`."""

import random
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pytest
from playwright.sync_api import expect

from grader.gradebook.model.gradebook import GradingTarget
from grader.gradebook.store import ResultsStore
from tests.support.cli_driver import WRITTEN_PART_ID, build_correct_source, build_incorrect_source
from tests.support.factories import CORRECT_MSE_SOURCE
from tests.support.marking_page import (
    CONTROL_ENTER_KEY,
    ESCAPE_KEY,
    MarkingPageDriver,
    read_marks,
    run_marking_server,
)
from tests.support.processes import run_grader
from tests.support.results import read_gradebook

pytestmark = pytest.mark.slow
SOURCE_BY_STUDENT = {
    "ann": build_correct_source("a"),
    "bo": build_incorrect_source("b"),
    "cy": build_incorrect_source("c"),
    "di": build_correct_source("d"),
}


class GradeSnapshot(NamedTuple):
    score: float | None
    selected_items: list[bool | None] | None
    comment: str
    review_reason: str


@pytest.fixture
def page_drivers(driver, browser):
    """Yield the pages of the markers AB and CD, which share one server."""
    driver.run_batch({f"{student}.py": source for student, source in SOURCE_BY_STUDENT.items()})
    with run_marking_server(driver.output_directory) as (url, _):
        yield MarkingPageDriver(browser, url, "AB"), MarkingPageDriver(browser, url, "CD")


def load_grades(store):
    """Return a GradeSnapshot for each (owner id, part id) in `store`."""
    gradebook = store.load_gradebook()
    grades = {
        (owner.id, part.id): gradebook.compute_part_grade(
            GradingTarget(owner, None, part), gradebook.get_result(owner)
        )
        for owner in gradebook.owners
        for part in gradebook.rubric.parts
    }
    return {
        key: GradeSnapshot(grade.score, grade.selected_items, grade.comment, grade.review_reason)
        for key, grade in grades.items()
    }


def test_markers_are_assigned_different_students_and_receive_progress_updates(page_drivers):
    first_page, second_page = page_drivers
    assert (first_page.selected_student, second_page.selected_student) == ("ann", "bo")
    assert first_page.type_keys("f\n").selected_student == "cy"
    assert second_page.type_keys("0\n").selected_student == "di"
    assert "1 answer left here, with other markers" in second_page.type_keys("1\n").status_text
    expect(first_page["#count"]).to_have_text("3 of 4 done")
    expect(first_page["#others"]).to_have_text("With CD")
    first_page.page.goto("about:blank")
    expect(second_page["#others"]).to_have_text("")
    assert second_page.type_keys("\n").selected_student == "cy"


def test_concurrent_comments_merge_and_conflicting_scores_stay_in_the_history(page_drivers, driver):
    first_page, second_page = page_drivers
    second_page.select_answer(student=0).block_live_updates()
    first_page.type_keys("fcFrom AB", ESCAPE_KEY)
    second_page.type_keys("cFrom CD", ESCAPE_KEY)
    assert (second_page.score_text, second_page.comment_text) == ("4", "From AB\nFrom CD")

    first_page.type_keys("2")
    second_page.type_keys("1", "cMore", ESCAPE_KEY, "\n0")
    assert "AB has just given 3, and you 1" in second_page["#stop"].inner_text()
    assert (second_page.selected_student, second_page.score_text) == ("ann", "3")
    second_page.click_action("insist").click_element("#history-box summary")
    expect(second_page["#history li b:not(:empty)"]).to_have_text(
        ["1 / 4 (items 2)", "1 / 4 (items 2)", "3 / 4 (items 1)", "4 / 4 (items 1, 2)"]
    )
    expect(second_page["#history .undone"]).to_contain_text("CD")
    expect(first_page["#score"]).to_have_value("1")
    expect(first_page["#comment"]).to_have_value("From AB\nFrom CD\nMore")
    second_page["#history button"].first.click()
    expect(first_page["#score"]).to_have_value("3")
    assert driver.report_totals()["ann"] == "9"


def test_correction_of_a_reused_comment_can_be_applied_to_all_answers(page_drivers, driver):
    first_page, second_page = page_drivers
    second_page.type_keys("cBo only\nWrong sing", ESCAPE_KEY)
    expect(first_page["#reusable button"]).to_have_count(2)
    first_page.type_keys("<Shift+Digit2>", "\n", "<Shift+Digit2>")
    first_page["#comment"].fill("Wrong sign")
    first_page.type_keys(ESCAPE_KEY)
    assert "“Wrong sing” is in 2 other answers" in first_page["#offer"].inner_text()
    first_page.click_action("correctEverywhere")
    expect(second_page["#comment"]).to_have_value("Bo only\nWrong sign")
    grades = load_grades(ResultsStore(driver.output_directory))
    comments = [grades[student, WRITTEN_PART_ID].comment for student in SOURCE_BY_STUDENT]
    assert comments == ["Wrong sign", "Bo only\nWrong sign", "Wrong sign", ""]
    first_page.type_keys("u")
    expect(second_page["#comment"]).to_have_value("Bo only\nWrong sing")


def test_item_edits_rescore_marks_on_every_page_and_can_be_undone(page_drivers, driver):
    first_page, second_page = page_drivers
    first_page.type_keys("1")
    second_page.type_keys("2")
    initial_grades = load_grades(ResultsStore(driver.output_directory))
    initial_rubric_text = driver.rubric_file.read_text()
    first_page.type_keys("i")
    first_page["#item-rows textarea"].first.fill('Quite "other" words, with $\\theta$')
    first_page["#item-rows input"].first.fill("2,5")
    assert "add up to 3.5" in first_page.type_keys(CONTROL_ENTER_KEY)["#editor .error"].inner_text()
    first_page["#item-rows input"].last.fill("1.5")
    assert first_page.type_keys(CONTROL_ENTER_KEY).score_text == "2.5"
    expect(second_page["#score"]).to_have_value("1.5")
    expect(second_page["#items"]).to_contain_text('Quite "other" words')
    # The page ignores these keys until the marker dismisses the notice of the item edit.
    second_page.type_keys("\n1cFor the next student")
    assert second_page.selected_student == "bo"
    assert (second_page.score_text, second_page.comment_text) == ("1.5", "")
    assert driver.report_totals() == {"ann": "8.5", "bo": "1.5", "cy": "waiting", "di": "waiting"}

    for option, expected_total in ("review", "waiting"), ("with", "9.5"), ("without", "8.5"):
        first_page.type_keys("i").click_action("addItem").type_keys("Names the rule", "<Tab>", "1")
        first_page["#marked"].select_option(option)
        first_page.click_element("#new-worth").click_action("saveItems")
        assert first_page["#out-of"].inner_text() == "5"
        assert driver.report_totals()["ann"] == expected_total
        first_page.type_keys("u")
    first_page.type_keys("u")
    assert load_grades(ResultsStore(driver.output_directory)) == initial_grades
    assert driver.rubric_file.read_text() == initial_rubric_text
    assert (driver.output_directory / "rubric.toml").read_text().startswith("#:schema")
    driver.edit_rubric(("My assignment", "Renamed"))
    assert "this class has a rubric of its own" in driver.run_command("report")


def test_group_mark_skips_a_student_whom_another_marker_scored_concurrently(page_drivers):
    first_page, second_page = page_drivers
    first_page.select_answer("error", 1).click_element("#alike button")
    second_page.select_answer("error", 1).type_keys("s5\ncNearly", ESCAPE_KEY)
    expect(first_page["#score"]).to_have_value("5")
    first_page["#group-mode"].select_option("passed")
    first_page["#group-comment"].fill("Forgiven")
    assert first_page.click_action("markGroup").status_text == "Saved for 1 student"
    assert first_page.score_text == "5"
    assert first_page.select_answer(student=2).score_text == "6"


def test_group_mark_scores_students_with_the_same_mistake_repair_or_review_reason(driver, browser):
    missing_package_source = "import not_installed\n" + CORRECT_MSE_SOURCE.replace(
        "np.mean", "not_installed.mean"
    )
    cubed_source = CORRECT_MSE_SOURCE.replace("** 2", "** 3")
    renamed_source = cubed_source.replace("X @", "A @").replace("X, y", "A, y")
    sources = [
        build_incorrect_source("a"),
        build_incorrect_source("b"),
        build_incorrect_source("c"),
        cubed_source,
        renamed_source,
        missing_package_source,
        missing_package_source + "#",
        CORRECT_MSE_SOURCE,
    ]
    driver.run_batch({f"s{index}.py": source for index, source in enumerate(sources)})
    with run_marking_server(driver.output_directory) as (url, _):
        page_driver = MarkingPageDriver(browser, url + "#error")
        page_driver.select_answer(student=0).type_keys("g")
        assert page_driver["#groups button b"].all_inner_texts() == ["2 ×", "3 ×", "2 ×"]
        page_driver.click_element("#groups button:has-text('3 becomes 2')")
        assert [text.strip() for text in page_driver["#members mark"].all_inner_texts()] == [
            source.splitlines()[-1].strip() for source in (cubed_source, renamed_source)
        ]
        page_driver["#group-mode"].select_option("add")
        page_driver["#group-points"].fill("2")
        page_driver.click_action("markGroup")
        assert "needs a comment" in page_driver["#group .error"].inner_text()
        page_driver["#group-comment"].fill("Squared, not cubed")
        assert page_driver["#members .outcome"].all_inner_texts() == ["0 → 2 / 6"] * 2
        page_driver.click_action("markGroup").click_element("#alike button")
        page_driver["#group-mode"].select_option("set")
        page_driver["#group-points"].fill("4")
        page_driver["#group-comment"].fill("Only the mean")
        page_driver.click_element("#members input").click_action("markGroup")
        page_driver.type_keys("g").click_element("#groups button:has-text('not_installed')")
        assert "not_installed.mean" in page_driver["#members mark"].first.inner_text()
        page_driver["#group-mode"].select_option("passed")
        page_driver["#group-comment"].fill("Allowed")
        page_driver.click_action("markGroup").type_keys("u")
        page_driver.select_answer(student=5).type_keys("zNot allowed", CONTROL_ENTER_KEY)
    scores = [row["error"] for row in read_gradebook(driver.output_directory).values()]
    assert scores == ["4", "4", "0", "2", "2", "0", "waiting", "6"]


NON_SCORING_KEY_SEQUENCES = [
    ["s1", ESCAPE_KEY], ["s16\n", ESCAPE_KEY], ["s2.5x\n", ESCAPE_KEY],
    ["cof 10\nor 2", ESCAPE_KEY], ["z", ESCAPE_KEY], ["g", ESCAPE_KEY], ["i", ESCAPE_KEY],
    ["<Shift+Digit1>"], ["w"], ["h", "h"], ["\n"], ["<ArrowLeft>"], ["]"], ["q?"],
]  # fmt: skip
SCORING_KEY_SEQUENCES = [
    ["1"], ["2"], ["f"], ["0"], ["x"], ["r"], ["s2.5\n"], ["u"], ["U"], ["cWhy", ESCAPE_KEY],
]  # fmt: skip
CLICK_SELECTORS = ["#items button", "#reusable button", "#whole summary", "#next", "#score"] + [
    f"[data-do={action}]"
    for action in ("full", "zero", "takeBack", "nextStudent", "undo", "insist")
]
# SCORING_KEY_SEQUENCES occurs twice, which doubles its probability.
INPUT_CATEGORIES = [
    NON_SCORING_KEY_SEQUENCES,
    SCORING_KEY_SEQUENCES,
    SCORING_KEY_SEQUENCES,
    CLICK_SELECTORS,
]


def send_input(page_driver, user_input):
    """Type `user_input` if it is a list of keys, or else click that selector if it is enabled."""
    if isinstance(user_input, list):
        page_driver.type_keys(*user_input)
        return
    locator = page_driver[user_input]
    if locator.locator("visible=true").count() and locator.last.is_enabled():
        page_driver.click_element(user_input)
        if user_input == "#score":
            page_driver.type_keys(ESCAPE_KEY)


@pytest.mark.parametrize("seed", [1, 2], ids="seed={}".format)
def test_random_input_on_two_pages_stores_only_displayed_scores(page_drivers, driver, seed):
    rng, store = random.Random(seed), ResultsStore(driver.output_directory)
    initial_grades = load_grades(store)
    page_drivers[seed % 2].block_live_updates()  # A stale page causes write conflicts.
    for page_driver in page_drivers:
        page_driver.select_answer(student=0)
    for _ in range(150):
        page_driver = rng.choice(page_drivers)
        old_grades = load_grades(store)
        old_event_count = len(store.event_log.read_events().all_events)
        has_unsaved_score = "Not saved yet" in page_driver["#standing"].inner_text()
        user_input = rng.choice(rng.choice(INPUT_CATEGORIES))
        send_input(page_driver, user_input)

        new_grades = load_grades(store)
        selected_target = (page_driver.selected_student, page_driver["#part"].input_value())
        changed_targets = {
            target
            for target, grade in new_grades.items()
            if grade.score != old_grades[target].score
            or grade.selected_items != old_grades[target].selected_items
        }
        may_change_score = has_unsaved_score or user_input not in NON_SCORING_KEY_SEQUENCES
        assert changed_targets <= ({selected_target} if may_change_score else set()), user_input
        for event in store.event_log.read_events().all_events[old_event_count:]:
            if getattr(event, "score", None) is not None:
                is_displayed = (
                    page_driver.score_text == f"{event.score:g}"
                    and (event.student, event.part) == selected_target
                )
                conflict_text = f"and you {event.score:g}."
                assert is_displayed or conflict_text in page_driver["#stop"].inner_text(), (
                    user_input
                )
        if changed_targets:
            score = new_grades[selected_target].score
            assert page_driver.score_text == ("" if score is None else f"{score:g}")
        if rng.random() < 0.3:
            page_driver.type_keys(ESCAPE_KEY)
    assert len({mark.score for mark in read_marks(driver.output_directory)}) > 4
    for _ in range(300):
        if undoable_pages := [page for page in page_drivers if page["[data-do=undo]"].is_enabled()]:
            rng.choice(undoable_pages).click_action("undo")
    assert load_grades(store) == initial_grades


def test_concurrent_csv_imports_store_every_mark(driver):
    students = [f"s{index}" for index in range(8)]
    driver.run_batch({f"{student}/a.py": CORRECT_MSE_SOURCE for student in students})

    def import_mark(index):
        row = f"s{index},{WRITTEN_PART_ID},{index / 2}"
        sheet_path = driver.write_file(f"{index}.csv", f"student,part,score\n{row}\n")
        run_grader("mark", driver.output_directory, "--from-csv", sheet_path)

    with ThreadPoolExecutor(8) as thread_pool:
        list(thread_pool.map(import_mark, range(8)))
    assert driver.report_totals() == {
        student: f"{6 + index / 2:g}" for index, student in enumerate(students)
    }
