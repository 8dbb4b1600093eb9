"""Tests rounding and scaling of exported totals, and the write lock of `grader export`."""

import subprocess
import threading

import pytest
from python_calamine import CalamineWorkbook

from grader.gradebook.storage.results_directory import ResultsDirectory
from tests.support.cli_driver import build_correct_source
from tests.support.lms_sheets import build_canvas_sheet, parse_csv_column
from tests.support.processes import GRADER_COMMAND
from tests.support.results import read_feedback_page, read_gradebook

# Each value is (mark, percent per day, subtotal, penalty, total).
ROUNDING_CASES = {
    "exact_tie": (3.125, 0, "9.13", "0", "9.13"),
    "nearest_float_below_tie": (2.075, 0, "8.08", "0", "8.08"),
    "tie_after_penalty": (3.25, 50, "9.25", "4.62", "4.63"),
    # The exact total is 8.2125. Rounding the subtotal 9.125 first would give 8.22.
    "no_intermediate_rounding": (3.125, 10, "9.13", "0.92", "8.21"),
}


@pytest.mark.parametrize(
    ("mark", "percent_per_day", "subtotal", "penalty", "total"),
    ROUNDING_CASES.values(),
    ids=ROUNDING_CASES,
)
def test_total_is_rounded_half_up_once_in_every_output(
    driver, mark, percent_per_day, subtotal, penalty, total
):
    driver.write_policy(f"deadline = 2026-10-01\npercent_per_day = {percent_per_day}")
    driver.run_batch(
        {"ann.py": build_correct_source("a")}, roster="ID,Submitted\nann,2026-10-02 09:00\n"
    )
    driver.import_marks({"ann": mark})
    assert driver.export_scores() == {"ann": total}
    row = read_gradebook(driver.output_directory)["ann"]
    assert (row["penalty"], row["so_far"], row["total"]) == (penalty, total, total)
    workbook = CalamineWorkbook.from_path(driver.output_directory / "export/gradebook.xlsx")
    header, cells = workbook.get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert cells[header.index("total")] == float(total)
    feedback_page = read_feedback_page(driver.output_directory, "ann")
    assert f'class="score">{total} ' in feedback_page
    assert (f"{penalty} of the {subtotal} points" in feedback_page) == (percent_per_day > 0)
    assert f">{total}<" in (driver.output_directory / "index.html").read_text()


def test_scaled_grade_is_rounded_after_scaling(driver):
    sheet = build_canvas_sheet({7: "One, A"}, {}).replace("10.00", "100.00")
    driver.run_batch({"7.py": build_correct_source("a")}, roster=sheet)
    driver.import_marks({"7": 3.1225})
    upload_csv = driver.export_csv_text("--column=home", "--scale")
    assert parse_csv_column(upload_csv, key_column=1) == {"7": "91.23"}


def test_export_prints_notice_and_blocks_until_write_lock_is_released(driver):
    driver.run_batch({"ann.py": build_correct_source("a")}, roster="ID\nann\n")
    driver.import_marks({"ann": 4})
    upload_path = driver.output_directory / "export/upload.csv"
    with ResultsDirectory(driver.output_directory).create_write_lock():
        process = subprocess.Popen(
            [*GRADER_COMMAND, "export", driver.output_directory], stdout=subprocess.PIPE, text=True
        )
        kill_timer = threading.Timer(120, process.kill)
        kill_timer.start()
        first_line = process.stdout.readline()
        was_written_while_locked = upload_path.exists()
    process.communicate()
    kill_timer.cancel()
    assert first_line.startswith("Waiting for another command")
    assert not was_written_while_locked
    assert process.returncode == 0
    assert parse_csv_column(upload_path.read_text()) == {"ann": "10"}


def test_scale_option_is_rejected_for_sheet_without_maximum(driver):
    driver.run_batch({"ann.py": build_correct_source("a")}, roster="ID\nann\n")
    driver.import_marks({"ann": 4})
    assert "states no maximum" in driver.get_export_error("--scale")
    assert driver.export_scores() == {"ann": "10"}
