"""Tests how existing marks and results are affected by changes to the rubric and the checks."""

import shutil

import pytest

from tests.support.cli_driver import (
    WRITTEN_PART_ID,
    build_correct_source,
    build_incorrect_source,
    run_suggested_command,
)
from tests.support.factories import (
    EXAMPLES_DIRECTORY,
    REPOSITORY_ROOT,
    get_modification_times,
    replace_in_file,
)
from tests.support.marking_page import ESCAPE_KEY, MarkingPageDriver, run_marking_server
from tests.support.results import read_feedback_page, read_gradebook
from tests.support.starter_paths import REFERENCE_PATH

FIRST_ITEM_TEXT, SECOND_ITEM_TEXT = "Applies the chain rule", "Keeps the factor $2/n$"
ADD_ITEM_REPLACEMENT = (
    "points = 1 },\n",
    'points = 1 },\n    { text = "States the shapes", points = 2 },\n',
)
INITIAL_TOTALS = {"ann": "9", "bo": "5"}


def build_points_replacements(points):
    """Return the rubric replacements that set the written part to `points` and update the total."""
    return ("points = 4\n", f"points = {points}\n"), ("total = 10", f"total = {6 + points}")


def grade_and_mark_submissions(driver):
    """Grade two submissions. Select item 0 for ann, and give bo a numeric score and an override."""
    driver.run_batch(
        {"ann.py": build_correct_source("a"), "bo.py": build_incorrect_source("b")},
        roster="ID\nann\nbo\n",
    )
    driver.select_items("ann", 0)
    driver.import_marks({"bo": 2})
    driver.import_marks({"bo": 3}, "error", "Nearly")


@pytest.fixture
def marked_driver(restore_driver):
    return restore_driver(grade_and_mark_submissions)


def test_marks_are_preserved_when_part_ids_are_renamed(marked_driver):
    marked_driver.edit_rubric(
        ('id = "error"', 'id = "mse"'), (f'id = "{WRITTEN_PART_ID}"', 'id = "proof"')
    )
    assert "The part error is now mse" in marked_driver.run_command("report")
    assert marked_driver.export_scores() == INITIAL_TOTALS
    marked_driver.run_batch()
    assert marked_driver.export_scores() == INITIAL_TOTALS


def test_marks_are_matched_by_content_when_an_inserted_part_reuses_the_part_id(marked_driver):
    inserted_part = (
        f'id = "{WRITTEN_PART_ID}"\ntitle = "Written 0"\npoints = 1\n'
        'items = [{ text = "New", points = 1 }]\n\n'
    )
    marked_driver.edit_rubric(
        (f'id = "{WRITTEN_PART_ID}"', f'{inserted_part}[[parts]]\nid = "second"'),
        ("total = 10", "total = 11"),
    )
    marked_driver.run_command("report")
    rows = read_gradebook(marked_driver.output_directory).values()
    part_scores = [(row[WRITTEN_PART_ID], row["second"]) for row in rows]
    assert part_scores == [("waiting", "3"), ("waiting", "2")]


def test_orphaned_marks_block_the_export_until_they_are_moved_to_a_new_part(marked_driver):
    marked_driver.edit_rubric(
        (f'id = "{WRITTEN_PART_ID}"', 'id = "proof"'),
        ("Written 1: the gradient", "Written 1: a proof"),
        (SECOND_ITEM_TEXT, "Keeps the factor of $2/n$"),
    )
    error_message = marked_driver.get_export_error("--leave-blank")
    assert f"no longer has the part {WRITTEN_PART_ID}, which has 2 marks" in error_message
    run_suggested_command(error_message, NEW_PART="proof")
    run_suggested_command(marked_driver.get_export_error())
    assert marked_driver.export_scores() == INITIAL_TOTALS


def test_marks_of_a_removed_part_require_drop_and_are_restored_with_the_part(marked_driver):
    original_rubric = marked_driver.rubric_file.read_text()
    marked_driver.rubric_file.write_text(
        original_rubric[: original_rubric.rindex("[[parts]]")].replace("total = 10", "total = 6")
    )
    assert "--drop" in marked_driver.get_export_error()
    marked_driver.run_command("move", WRITTEN_PART_ID, "--drop")
    assert marked_driver.export_scores() == {"ann": "6", "bo": "3"}
    marked_driver.rubric_file.write_text(original_rubric)
    assert marked_driver.export_scores() == INITIAL_TOTALS


def test_selected_item_stays_selected_when_reworded_reweighted_and_reordered(marked_driver):
    original_item = f'    {{ text = "{FIRST_ITEM_TEXT}", points = 3 }},\n'
    edited_item = '    { text = "Uses the chain rule correctly", points = 7 },\n'
    marked_driver.edit_rubric(
        (original_item, ""),
        ("points = 1 },\n", "points = 1 },\n" + edited_item),
        *build_points_replacements(8),
    )
    error_message = marked_driver.get_export_error()
    assert f'"Uses the chain rule correctly" only rewords "{FIRST_ITEM_TEXT}"' in error_message
    run_suggested_command(error_message)
    assert marked_driver.export_scores() == {"ann": "13", "bo": "7"}


def test_reworded_items_are_not_paired_by_index_if_a_score_depends_on_the_pairing(marked_driver):
    marked_driver.edit_rubric(
        (f'{FIRST_ITEM_TEXT}", points = 3', 'Keeps 2/n", points = 1'),
        (f'{SECOND_ITEM_TEXT}", points = 1', 'Uses the chain rule", points = 3'),
    )
    assert "--reworded" not in marked_driver.get_export_error()
    marked_driver.run_command("move", WRITTEN_PART_ID, "--reworded", status=None)
    assert marked_driver.report_totals() == {"ann": "waiting", "bo": "waiting"}


def test_part_with_a_new_id_and_title_is_not_matched_by_its_items_alone(marked_driver):
    marked_driver.edit_rubric(
        (f'id = "{WRITTEN_PART_ID}"', 'id = "other"'), ("the gradient", "the Hessian")
    )
    assert f"no longer has the part {WRITTEN_PART_ID}" in marked_driver.get_export_error()


def test_marks_require_review_when_id_and_content_match_different_parts(marked_driver):
    inserted_part = 'title = "Written 0"\npoints = 1\nitems = [{ text = "New", points = 1 }]\n\n'
    marked_driver.edit_rubric(
        (
            'title = "Written 1: the',
            f'{inserted_part}[[parts]]\nid = "second"\ntitle = "Written 1: a',
        ),
        ("total = 10", "total = 11"),
    )
    assert marked_driver.get_export_error().count("may be another question") == 2
    marked_driver.run_command("move", "second", "--reworded")
    marked_driver.import_marks({"ann": 0, "bo": 0})
    assert marked_driver.export_scores() == INITIAL_TOTALS


def test_item_with_an_id_is_matched_by_id_regardless_of_its_text(marked_driver):
    marked_driver.edit_rubric(
        (f'{{ text = "{FIRST_ITEM_TEXT}"', f'{{ id = "chain", text = "{FIRST_ITEM_TEXT}"')
    )
    marked_driver.run_command("report")
    marked_driver.edit_rubric((FIRST_ITEM_TEXT, "Differentiates outside in"))
    assert marked_driver.export_scores() == INITIAL_TOTALS
    marked_driver.edit_rubric(('id = "chain"', 'id = "other"'))
    assert marked_driver.report_totals() == {"ann": "waiting", "bo": "waiting"}


def test_reworded_item_without_an_id_blocks_the_export_until_confirmed(marked_driver):
    marked_driver.edit_rubric((FIRST_ITEM_TEXT, "Differentiates outside in"))
    run_suggested_command(marked_driver.get_export_error())
    assert marked_driver.export_scores() == INITIAL_TOTALS


def test_adding_a_rubric_item_invalidates_existing_marks(marked_driver):
    marked_driver.edit_rubric(ADD_ITEM_REPLACEMENT, *build_points_replacements(6))
    assert marked_driver.get_export_error().count("an item has been added since it was marked") == 2
    feedback_html = read_feedback_page(marked_driver.output_directory, "ann")
    assert '<b class="wait">?</b><span>States the shapes' in feedback_html
    marked_driver.select_items("ann", 0, 2)
    marked_driver.select_items("bo", 1)
    assert marked_driver.export_scores() == {"ann": "11", "bo": "4"}


def test_mark_sheet_exported_before_a_points_change_is_rescaled_on_import(marked_driver):
    sheet_path = marked_driver.root / "out.csv"
    marked_driver.run_command("mark", "--to-csv", sheet_path)
    marked_driver.edit_rubric(
        ("points = 3 }", "points = 7 }"),
        *build_points_replacements(8),
        (f'id = "{WRITTEN_PART_ID}"', 'id = "proof"'),
    )
    replace_in_file(sheet_path, f"bo,,{WRITTEN_PART_ID},2,", f"bo,,{WRITTEN_PART_ID},4,")
    assert "Saved 1" in marked_driver.run_command("mark", "--from-csv", sheet_path)
    assert marked_driver.export_scores() == {"ann": "13", "bo": "11"}


def test_custom_mark_sheet_requires_an_out_of_column_after_a_points_change(marked_driver):
    marked_driver.edit_rubric(("points = 3 }", "points = 7 }"), *build_points_replacements(8))
    assert "Add a column out_of" in marked_driver.import_marks({"bo": 2}, status=2)
    for max_score, expected_total in (4, "7"), (8, "5"):
        sheet_path = marked_driver.write_file(
            "own.csv", f"student,part,score,out of\nbo,{WRITTEN_PART_ID},2,{max_score}\n"
        )
        marked_driver.run_command("mark", "--from-csv", sheet_path)
        assert marked_driver.report_totals()["bo"] == expected_total


def test_last_recorded_rubric_is_used_when_the_assignment_directory_is_missing(marked_driver):
    marked_driver.edit_rubric(("points = 3 }", "points = 7 }"), *build_points_replacements(8))
    marked_driver.run_command("report")
    shutil.move(marked_driver.assignment_directory, marked_driver.root / "elsewhere")
    assert marked_driver.export_scores() == {"ann": "13", "bo": "7"}
    assert "is gone, so the rubric is as it last was" in marked_driver.run_command("report")
    marked_driver.assignment_directory = marked_driver.root / "elsewhere"
    assert "Nothing had to run" in marked_driver.run_batch()


@pytest.mark.slow
def test_local_rubric_overrides_a_bundled_rubric_without_modifying_installed_files(driver):
    original_modification_times = get_modification_times(REPOSITORY_ROOT / "rubrics/svm")
    driver.assignment_directory = "svm"
    driver.run_batch({"ann.ipynb": (EXAMPLES_DIRECTORY / "svm/right_with_smo.ipynb").read_bytes()})
    row = read_gradebook(driver.output_directory)["ann"]
    [written_part_id, _total_column] = [
        column for column, score in row.items() if score == "waiting"
    ]
    driver.select_items("ann", 0, part=written_part_id)
    original_total = float(driver.report_totals()["ann"])

    # Add 2 points to the first item of the written part.
    assert "rubric.toml" in driver.run_command("rubric")
    local_rubric_path = driver.output_directory / "rubric.toml"
    prefix, _, items_toml = local_rubric_path.read_text().rpartition("points = 8\n")
    item_points = float(items_toml.partition("points = ")[2].partition(" ")[0])
    items_toml = items_toml.replace(
        f"points = {item_points:g} ", f"points = {item_points + 2:g} ", 1
    )
    local_rubric_path.write_text(
        prefix.replace("total = 50", "total = 52") + "points = 10\n" + items_toml
    )
    assert float(driver.report_totals()["ann"]) == original_total + 2

    local_rubric_path.rename(driver.root / "lost.toml")
    assert "Nothing had to run" in driver.run_batch()
    assert float(driver.report_totals()["ann"]) == original_total + 2
    driver.run_command("rubric", "--undo")
    assert float(driver.report_totals()["ann"]) == original_total
    assert get_modification_times(REPOSITORY_ROOT / "rubrics/svm") == original_modification_times


def test_batch_accepts_an_edited_rubric_copy_and_rejects_a_different_assignment(marked_driver):
    rubric_copy_path = marked_driver.rubric_file.with_name("autumn.toml")
    rubric_copy_path.write_text(
        marked_driver.rubric_file.read_text()
        .replace("points = 2,", "points = 1,")
        .replace("= 4 }", "= 5 }")
    )
    marked_driver.assignment_directory = rubric_copy_path
    assert "Nothing had to run" in marked_driver.run_batch()
    marked_driver.assignment_directory = "svm"
    assert "Choose another --out" in marked_driver.run_batch(status=2)
    assert marked_driver.export_scores() == INITIAL_TOTALS


@pytest.mark.parametrize(
    ("global_definition", "replacement"),
    [
        pytest.param(
            "import types\nS = types.SimpleNamespace(mean=lambda: 1)",
            ("lambda: 1", "lambda: 2"),
            id="namespace_attribute",
        ),
        pytest.param(
            "import scipy.stats\nS = scipy.stats.norm(1)",
            ("norm(1)", "norm(2)"),
            id="distribution_parameter",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_changing_a_value_nested_in_a_reference_global_triggers_a_regrade(
    driver, global_definition, replacement
):
    reference_path = driver.assignment_directory / REFERENCE_PATH
    replace_in_file(reference_path, "as np", f"as np\n{global_definition}")
    replace_in_file(reference_path, "return ", "return S.mean() * ")
    driver.run_batch({"ann.py": build_correct_source("a")})
    replace_in_file(reference_path, *replacement)
    assert "ann: 6 -> 0" in driver.run_batch()


def test_tolerance_change_blocks_the_export_until_submissions_are_regraded(marked_driver):
    marked_driver.edit_rubric(("total = 10", "total = 10\n[tolerance]\nabsolute = 1e9"))
    error_message = marked_driver.get_export_error()
    assert "ann: The checks have changed" in error_message
    shutil.rmtree(marked_driver.root / "in")
    assert "bo: waiting -> 6" in run_suggested_command(error_message)
    assert marked_driver.export_scores() == INITIAL_TOTALS


@pytest.mark.slow
def test_marking_page_rejects_a_mark_based_on_a_stale_rubric(marked_driver, browser):
    with run_marking_server(marked_driver.output_directory) as (url, _):
        page_driver = MarkingPageDriver(browser, url)
        page = page_driver.page
        page_driver.block_live_updates()
        marked_driver.edit_rubric(ADD_ITEM_REPLACEMENT, *build_points_replacements(6))
        assert "has just changed" in page_driver.type_keys("f")["#stop"].inner_text()
        page.unroute("**/live")
        assert "has been added" in page.wait_for_selector("#doubt").inner_text()
        page_driver.type_keys(ESCAPE_KEY, "cA comment confirms nothing", ESCAPE_KEY)
        assert marked_driver.report_totals()["ann"] == "waiting"
        page_driver.click_action("confirm")
        marked_driver.edit_rubric(("total = ", "tolerance.relative = 0.001\ntotal = "))
        page.wait_for_selector("#part option:has-text('error (1 left)')", state="attached")
        marked_driver.edit_rubric(("tolerance.relative = 0.001\n", ""))
    assert marked_driver.report_totals() == {"ann": "9", "bo": "waiting"}
    assert "--reworded" in marked_driver.run_command("move", WRITTEN_PART_ID, status=2)
