"""Tests the student commands `grader pack`, `check`, `debug` and `update`, and pytest in a kit."""

import json
import os
import re
import shutil
import sys
import zipfile

import pytest

from benchmarks.hw1_work import complete_template_cells
from grader.kit.folder import find_kit
from grader.kit.hand_in import gather
from grader.submissions.precheck_record import PRECHECK_RECORD_FILE_NAME
from tests.support.factories import (
    HW1_SOLUTION_SOURCE,
    HW1_STATEMENTS,
    MEAN_GRADIENT_SOURCE,
    build_hw1_module,
    build_markdown_cell,
    build_notebook,
    build_zip_archive,
    replace_in_file,
    write_tree,
)
from tests.support.kit_driver import complete_kit_modules, save_notebook
from tests.support.markers import mark_case_slow
from tests.support.processes import run_grader, run_subprocess
from tests.support.starter_paths import HANDOUT_PATH, RUBRIC_PATH

pytestmark = pytest.mark.extended


def test_pack_includes_only_answer_files_and_their_dependencies(kit_directory, released_kit):
    shutil.copytree(released_kit, kit_directory / "newer")
    cells = complete_template_cells(answer="See ![](figs/My%20plot.png) and ![](/home/me/gone.png)")
    cells[1]["source"] += "\nfrom tools.first import *\nW = np.loadtxt('data/mine.csv')"
    save_notebook(kit_directory / "hw1.ipynb", cells)
    expected_files = {
        "tools/first.py": "import second",
        "second.py": "",
        "data/mine.csv": "1",
        "figs/My plot.png": "placeholder",
        "theory.ipynb": build_notebook(build_markdown_cell("# Q1")),
    }
    unreferenced_files = {"scratch.py": "print(1)", "data/huge.bin": b"0" * 101 * 2**20}
    ignored_files = {
        "env/pyvenv.cfg": "",
        "env/lib/a.py": HW1_SOLUTION_SOURCE,
        "old.zip": build_zip_archive({"p2.py": HW1_SOLUTION_SOURCE}),
    }
    write_tree(kit_directory, expected_files | unreferenced_files | ignored_files)

    output = run_grader("pack", "--out", "ann.zip", cwd=kit_directory, status=1)
    assert set(zipfile.ZipFile(kit_directory / "ann.zip").namelist()) == {
        *expected_files,
        "hw1.ipynb",
        PRECHECK_RECORD_FILE_NAME,
    }
    assert "does not mention them: scratch.py, data/huge.bin." in output
    assert "30 of 30 public checks passed" in output
    assert set(re.findall(r"(\w+\.png), which is not in your folder", output)) == {"gone.png"}
    assert "my plot" not in output

    run_grader("pack", "--add", "scratch.py", cwd=kit_directory, status=1)
    assert "scratch.py" in gather(find_kit(kit_directory)).files

    output = run_grader("pack", "--out=hw1.ipynb", cwd=kit_directory, status=2)
    assert "does not end in .zip" in output


@pytest.mark.slow
def test_pack_lists_blank_answers_and_missing_figures_and_still_writes_the_zip(kit_directory):
    complete_kit_modules(kit_directory)
    replace_in_file(kit_directory / "p2.py", "Because of the chain rule.", "TODO")
    replace_in_file(kit_directory / "p4.py", "Because of the chain rule.", "")
    todo_section = run_grader("pack", cwd=kit_directory, status=1).partition("Still to do:")[2]
    blank_answer_titles = [
        line.split("“")[1][:9] for line in todo_section.splitlines() if "No answer" in line
    ]
    assert blank_answer_titles == ["Written 2", "Written 4"]
    assert "No figure is saved for “Written 5: Pocket”" in todo_section
    assert zipfile.ZipFile(kit_directory / "hw1.zip").namelist() == [
        *(f"p{number}.py" for number in "12345"),
        PRECHECK_RECORD_FILE_NAME,
    ]

    write_tree(kit_directory, {"report.pdf": "placeholder"})
    assert "look for your written answers in report.pdf" in run_grader("pack", cwd=kit_directory)


def test_check_of_one_module_runs_only_the_checks_of_that_module(kit_directory):
    complete_kit_modules(kit_directory)
    shutil.copy(kit_directory / "grader_kit/template/p4.py", kit_directory)
    output = run_grader("check", "p2.py", cwd=kit_directory)
    assert "6 of 6 public checks passed" in output
    assert "The other 24 were not run" in output
    feedback_page = (kit_directory / "grader-report/feedback.html").read_text("utf-8")
    assert "Every public check passed" not in feedback_page


@pytest.mark.slow
def test_failures_are_located_in_the_module_when_the_notebook_is_unmodified(
    kit_directory, grade_files
):
    complete_kit_modules(kit_directory)
    shutil.copy(kit_directory / "grader_kit/template/p4.py", kit_directory)
    result = grade_files(
        {path.name: path.read_bytes() for path in kit_directory.glob("[ph]*[1-5].*")}
    )
    failed_checks = [check for check in result.checks() if check.outcome != "passed"]
    assert {check.location.file for check in failed_checks} == {"p4.py"}
    assert not result.notices


@pytest.mark.slow
def test_check_lists_the_notebooks_that_were_not_graded(kit_directory):
    notebooks = {
        "hw1.ipynb": build_notebook(*HW1_STATEMENTS),
        "hw1-Copy1.ipynb": build_notebook(MEAN_GRADIENT_SOURCE),
        "Untitled.ipynb": build_notebook("def mine(x): return x"),
    }
    write_tree(kit_directory, notebooks)
    output = run_grader("check", cwd=kit_directory)
    assert "hw1-Copy1.ipynb was not graded, because the answers were taken from hw1.ipynb" in output
    assert "Untitled.ipynb was not graded" in output


@pytest.mark.slow
def test_check_reports_version_mismatches_and_rejects_modified_data(kit_directory):
    manifest = json.loads((kit_directory / "grader_kit/kit.json").read_bytes())
    manifest["versions"] |= {"python": "3.99", "numpy": "1.26.4"}
    write_tree(
        kit_directory, {"grader_kit/kit.json": json.dumps(manifest), "p1.py": HW1_SOLUTION_SOURCE}
    )
    output = run_grader("check", "p1.py", cwd=kit_directory)
    assert "uses python 3.99 and numpy 1.26, and you have python 3." in output

    write_tree(kit_directory, {"data/X.npy": "mine"})
    output = run_grader("check", cwd=kit_directory, status=2)
    assert "X.npy is not the file that grading uses" in output


def test_precheck_blocks_unlisted_imports_network_access_and_external_writes(
    kit_directory, tmp_path
):
    external_path = tmp_path / "log"
    blocked_statements = [
        "import socket, pytest",
        f"open({str(external_path)!r}, 'w')",
        "socket.getaddrinfo('localhost', 1)",
    ]
    write_tree(kit_directory, {"mine.py": build_hw1_module(after="\n".join(blocked_statements))})
    output = run_grader("check", "ridge", cwd=kit_directory)
    for expected_message in "cannot import `pytest`", "no network", "No such file in grading":
        assert expected_message in output
    assert not external_path.exists()


def test_check_shows_stdout_and_debug_breaks_at_function_entry_and_exception(kit_directory):
    source = "def ridge(X, y, lam):\n    A = X.T @ X\n    print('rows', len(X))\n    return np.linalg.solve(A, X)[9]"
    write_tree(kit_directory, {"mine.py": build_hw1_module(source)})
    check_output = run_grader("check", "ridge", cwd=kit_directory, status=1)
    assert "| rows " in check_output
    expected_lam = float(check_output.partition("lam = ")[2].split()[0])

    pdb_commands = "p ('lam', float(lam))\nc\np ('A', A.shape)\nq\n"
    debug_output = run_grader("debug", "ridge", cwd=kit_directory, input=pdb_commands)
    assert len(re.findall(r"(?m)^> mine\.py\(\d+\)ridge", debug_output)) == 2
    assert "ridge()\n-> A = X.T @ X" in debug_output
    assert f"('lam', {expected_lam})" in debug_output
    assert "It raised IndexError" in debug_output
    assert "('A', (" in debug_output


@pytest.mark.slow
def test_update_preserves_edited_files_and_rejects_invalid_kits(
    kit_directory, starter_assignment, tmp_path
):
    student_kit = tmp_path / "mine"
    run_grader("release", "--assignment", starter_assignment, "--out", student_kit)
    old_version = run_grader("--version", cwd=student_kit)
    assert "Kit: small, released 20" in old_version
    module_path = student_kit / "small.py"
    replace_in_file(
        module_path, "raise NotImplementedError", "return np.mean((X @ theta - y) ** 2)"
    )
    edited_source = module_path.read_bytes()

    replace_in_file(starter_assignment / HANDOUT_PATH, "My assignment", "Corrected")
    replace_in_file(starter_assignment / RUBRIC_PATH, "points = 4 }", "points = 4, public = true }")
    run_grader("release", "--assignment", starter_assignment, "--out", tmp_path / "new")
    new_kit_archive = shutil.make_archive(tmp_path / "new", "zip", tmp_path, "new")

    output = run_grader("update", new_kit_archive, cwd=student_kit)
    assert "The handout in small.py has changed" in output
    assert module_path.read_bytes() == edited_source
    assert "Corrected" in (student_kit / "small.ipynb").read_text()
    assert "2 of 2 public checks passed" in run_grader("check", cwd=student_kit)
    assert run_grader("--version", cwd=student_kit) != old_version

    assert "is for hw1" in run_grader("update", kit_directory, cwd=student_kit, status=2)
    assert "is not a kit" in run_grader("update", "small.py", cwd=student_kit, status=2)


@pytest.mark.parametrize("indent", [1, mark_case_slow(None)], ids=["indented", "single line"])
def test_github_annotation_has_the_line_number_in_the_notebook_json(kit_directory, indent):
    faulty_line = "    return X.T @ np.clip((X @ theta - y) / mu, -1, 1) / len(y)"
    preamble, *definitions = build_hw1_module(MEAN_GRADIENT_SOURCE).decode().split("\n\ndef ")
    notebook = json.loads(
        build_notebook(
            build_markdown_cell(f"I wrote\n{faulty_line}"),
            preamble,
            *(f"def {definition}" for definition in definitions),
        )
    )
    for cell in notebook["cells"]:
        cell["source"] = cell["source"].splitlines(keepends=True)
    notebook_json = json.dumps(notebook, indent=indent)
    write_tree(kit_directory, {"hw1.ipynb": notebook_json})
    ci_options = {"cwd": kit_directory, "env": os.environ | {"GITHUB_ACTIONS": "true"}, "status": 1}
    expected_line_number = max(
        number for number, line in enumerate(notebook_json.split("\n"), 1) if faulty_line in line
    )
    output = run_grader("check", "huber_gradient", **ci_options)
    assert f"::error file=hw1.ipynb,line={expected_line_number}," in output

    # An annotation cannot refer to a file inside an archive.
    write_tree(kit_directory, {"a.zip": build_zip_archive({"hw1.ipynb": notebook_json})})
    (kit_directory / "hw1.ipynb").unlink()
    output = run_grader("check", "a.zip", "huber_gradient", **ci_options)
    assert "::error title=huber_gradient::" in output


@pytest.mark.parametrize(
    "working_directory", [".", mark_case_slow("data")], ids=["kit root", "subdirectory"]
)
def test_pytest_keyword_option_selects_checks_by_function_name(kit_directory, working_directory):
    complete_kit_modules(kit_directory)
    output = run_subprocess(
        sys.executable, "-m", "pytest", "-v", "-k", "huber", cwd=kit_directory / working_directory
    )
    assert "huber_loss-" in output
    assert "2 passed" in output
