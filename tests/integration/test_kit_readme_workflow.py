"""Tests the commands of a kit's README, from installation to the graded zip, in new venvs."""

import json
import os
import re
import shutil
import signal
import socket
import subprocess
import urllib.request
import zipfile

import pytest

from benchmarks.hw1_work import complete_template_cells
from grader.submissions.precheck_record import PRECHECK_RECORD_FILE_NAME
from tests.support.factories import (
    HW1_SOLUTION_SOURCE,
    MEAN_GRADIENT_SOURCE,
    replace_in_file,
    write_tree,
)
from tests.support.kit_driver import complete_kit_modules, save_notebook, start_kernel
from tests.support.processes import run_batch, run_subprocess
from tests.support.results import read_result
from tests.support.shared_directories import ensure_shared_directory

pytestmark = pytest.mark.slow

# This source depends on a global `EYE`, which each of DEPENDENCY_CASES defines differently.
RIDGE_SOURCE = (
    "def ridge(X, y, lam):\n    return np.linalg.solve(X.T @ X + lam * EYE(X.shape[1]), X.T @ y)"
)


def read_readme_code_blocks(kit_directory, language):
    readme = (kit_directory / "README.md").read_text(encoding="utf-8")
    return re.findall(rf"(?s)```{language}\n(.*?)```", readme)


@pytest.fixture(scope="module")
def student_python(tmp_path_factory, released_kit):
    """Return the interpreter of the venv that the README's first command creates.

    The command runs until JupyterLab serves the notebook. The venv then gets the module
    `only_at_home`, which the grading environment lacks.
    """

    def install_kit(directory):
        shutil.copytree(released_kit, directory)
        with subprocess.Popen(
            read_readme_code_blocks(directory, "sh")[0].split(),
            cwd=directory,
            env=os.environ | {"BROWSER": "true"},
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        ) as server:
            try:
                url_matches = (
                    re.search(r"(http://127.0.0.1:\d+)/lab(\?token=\w+)", line)
                    for line in server.stderr
                )
                origin, token_query = next(filter(None, url_matches)).groups()
                port = int(origin.rpartition(":")[2])
                while socket.socket().connect_ex(("127.0.0.1", port)):
                    assert server.poll() is None
                opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
                response = json.load(opener.open(f"{origin}/api/contents/hw1.ipynb{token_query}"))
                assert response["content"]["cells"]
            finally:
                os.killpg(server.pid, signal.SIGTERM)
        [site_packages] = directory.glob(".venv/lib/*/site-packages")
        write_tree(site_packages, {"only_at_home.py": "from numpy import eye as EYE"})

    installed_kit = ensure_shared_directory(tmp_path_factory, "students-kit", install_kit)
    return installed_kit / ".venv/bin/python"


def grade_packed_zip(kit_directory, tmp_path):
    """Grade the kit's hw1.zip as the student `ann` into `tmp_path / "out"`, and return the result."""
    shutil.copy(kit_directory / "hw1.zip", write_tree(tmp_path / "class", {}) / "ann.zip")
    run_batch(tmp_path / "class", "hw1", tmp_path / "out")
    return read_result(tmp_path / "out", "ann")


def read_precheck_statuses(kit_directory):
    """Return whether each public check passed in the last precheck, keyed by check id."""
    report = json.loads((kit_directory / "grader-report/result.json").read_text())
    return {test["test-name"]: test["passed"] for test in report["tests"]}


def assert_precheck_matches_grading(kit_directory, result, expected_pass_count):
    """Assert that the last precheck and `result` pass the same `expected_pass_count` checks."""
    statuses = {check.id: check.outcome == "passed" for check in result.checks() if check.public}
    assert read_precheck_statuses(kit_directory) == statuses
    assert sum(statuses.values()) == expected_pass_count


def test_readme_shell_commands_check_and_pack_completed_modules(kit_directory, tmp_path):
    complete_kit_modules(kit_directory)
    write_tree(kit_directory, {"curves.png": b"placeholder"})
    script = "".join(read_readme_code_blocks(kit_directory, "sh")[1:])
    output = run_subprocess("bash", "-ec", script, cwd=kit_directory)
    assert "30 of 30 public checks passed" in output
    assert "Hand in hw1.zip" in output
    assert zipfile.ZipFile(kit_directory / "hw1.zip").namelist() == [
        "curves.png",
        *(f"p{number}.py" for number in "12345"),
        PRECHECK_RECORD_FILE_NAME,
    ]
    result = grade_packed_zip(kit_directory, tmp_path)
    assert_precheck_matches_grading(kit_directory, result, expected_pass_count=30)

    readme = (kit_directory / "README.md").read_text(encoding="utf-8")
    command_table = readme.partition("|---|---|")[2]
    commands = re.findall(r"`((?:grader|pytest)(?! update| pack)(?: [^`]*)?)`", command_table)
    assert len(commands) == 6
    for command in commands:
        run_subprocess(
            "bash", "-ec", f"source .venv/bin/activate; {command}", cwd=kit_directory, input="c\n"
        )

    installed_packages = {
        path.name.partition("-")[0] for path in kit_directory.glob(".venv/lib/*/*/*.dist-info")
    }
    assert 0 < len(installed_packages) <= 42
    assert not installed_packages & {"ipykernel", "flask", "py7zr"}

    # This venv suffices for a notebook with written answers, but not for one with code.
    grader_executable = kit_directory / ".venv/bin/grader"
    replace_in_file(
        kit_directory / "hw1.ipynb", "*Your answer:*", "I code in the modules, and write here."
    )
    run_subprocess(grader_executable, "pack", cwd=kit_directory)
    save_notebook(kit_directory / "hw1.ipynb", complete_template_cells())
    output = run_subprocess(grader_executable, "check", cwd=kit_directory, status=2)
    assert "pip install -r requirements.txt" in output


def test_readme_notebook_workflow_checks_and_packs_a_completed_notebook(
    kit_directory, student_python, tmp_path
):
    cells = complete_template_cells()
    pack_source = cells[-1]["source"]
    with start_kernel(kit_directory, student_python) as kernel:
        for cell in cells[:-1]:
            if cell["cell_type"] != "code":
                continue
            output = kernel.run_cell(cell["source"])
            cell["outputs"] = kernel.cell_outputs
            assert "FAIL" not in output
            assert "Error" not in output
            assert ("public checks passed" in output) == ("notebook.check" in cell["source"])
        assert "what you last ran" in kernel.run_cell(pack_source)

        save_notebook(kit_directory / "hw1.ipynb", cells)
        readme_example = read_readme_code_blocks(kit_directory, "python")[0]
        assert "1 of 1 public checks passed" in kernel.run_cell(readme_example)
        assert "Hand in hw1.zip" in kernel.run_cell(pack_source)
    assert zipfile.ZipFile(kit_directory / "hw1.zip").namelist() == [
        "hw1.ipynb",
        PRECHECK_RECORD_FILE_NAME,
    ]
    result = grade_packed_zip(kit_directory, tmp_path)
    assert_precheck_matches_grading(kit_directory, result, expected_pass_count=30)
    assert not result.load_problems


# Each value is (source that defines EYE, a fragment of the precheck's output, the pass count).
DEPENDENCY_CASES = {
    "package missing from the grading environment": (
        "from only_at_home import EYE",
        "cannot import `only_at_home`",
        29,
    ),
    "module outside the kit by absolute path": (
        "import sys\nsys.path.append('{home}')\nfrom outside import EYE",
        "cannot import `outside`",
        29,
    ),
    "module in the parent directory": (
        "import sys\nsys.path.append('..')\nfrom outside import EYE",
        "cannot import `outside`",
        29,
    ),
    "absolute data path": (
        "ONE = np.loadtxt('{kit}/one.csv')\nEYE = lambda d: ONE * np.eye(d)",
        "one.csv",
        29,
    ),
    "absolute data path with a relative fallback": (
        "import os\nONE = np.loadtxt('{kit}/one.csv' if os.path.exists('{kit}') else 'one.csv')\n"
        "EYE = lambda d: ONE * np.eye(d)",
        "30 of 30",
        30,
    ),
    "module inside the kit": ("from lib.mine import EYE", "30 of 30", 30),
}


@pytest.mark.parametrize("case_name", DEPENDENCY_CASES)
def test_precheck_matches_grading_for_a_notebook_with_local_dependencies(
    kit_directory, student_python, tmp_path, case_name
):
    source, expected_message, expected_pass_count = DEPENDENCY_CASES[case_name]
    module_source = "from numpy import eye as EYE"
    write_tree(
        tmp_path,
        {"outside.py": module_source, "kit/lib/mine.py": module_source, "kit/one.csv": "1"},
    )
    cells = complete_template_cells(RIDGE_SOURCE)
    cells[1]["source"] += "\n" + source.format(home=tmp_path, kit=kit_directory)
    save_notebook(kit_directory / "hw1.ipynb", cells)
    with start_kernel(kit_directory, student_python) as kernel:
        for cell in cells:
            if re.match("def|import numpy|concepts", cell["source"]):
                assert kernel.run_cell(cell["source"]) == ""
        assert kernel.run_cell("ridge(np.eye(1), np.ones(1), 1)") == "array([0.5])"
        for function_name in "check", "pack":
            output = kernel.run_cell(f"from grader.notebook import *\n{function_name}()")
            assert expected_message in output
            assert f"{expected_pass_count} of 30 public checks passed" in output
    result = grade_packed_zip(kit_directory, tmp_path)
    assert_precheck_matches_grading(kit_directory, result, expected_pass_count)


def test_check_uses_unsaved_cells_but_pack_uses_the_saved_notebook(
    kit_directory, student_python, tmp_path
):
    notebook_path = kit_directory / "hw1.ipynb"
    save_notebook(notebook_path, complete_template_cells(MEAN_GRADIENT_SOURCE))
    write_tree(kit_directory, {"hw1 (1).ipynb": notebook_path.read_text().replace(" / len(y)", "")})
    with start_kernel(kit_directory, student_python) as kernel:
        kernel.run_cell("import numpy as np\n" + MEAN_GRADIENT_SOURCE.replace(" / len(y)", ""))
        output = kernel.run_cell("from grader.notebook import *\ncheck()")
        assert "30 of 30" in output
        assert "last ran: `huber_gradient` from In [1]." in output

        output = kernel.run_cell("pack()")
        assert "last ran: `huber_gradient`" in output
        assert "`huber_gradient` fails" in output
        assert "hw1 (1).ipynb was not graded" in output
    precheck_statuses = read_precheck_statuses(kit_directory)
    result = grade_packed_zip(kit_directory, tmp_path)
    outcome_by_id = {check.id: check.outcome for check in result.checks()}
    assert outcome_by_id["gradient_branches"] == "wrong"
    passed_ids = [check_id for check_id, has_passed in precheck_statuses.items() if has_passed]
    assert {outcome_by_id[check_id] for check_id in passed_ids} == {"passed"}


def test_update_installs_the_grader_package_of_the_new_kit(kit_directory, released_kit, tmp_path):
    run_subprocess("python3", "grader_kit/start.py", cwd=kit_directory)
    write_tree(kit_directory, {"p3.py": HW1_SOLUTION_SOURCE})
    new_kit = shutil.copytree(released_kit, tmp_path / "new")
    package_version = json.loads((new_kit / "grader_kit/kit.json").read_bytes())["engine"]
    for file_name in "kit.json", "pyproject.toml":
        replace_in_file(new_kit / "grader_kit" / file_name, package_version, "0.1.0+kitnewer")
    replace_in_file(
        new_kit / "grader_kit/grader/reports/terminal.py", "checks passed", "checks went well"
    )
    grader_executable = kit_directory / ".venv/bin/grader"
    output = run_subprocess(grader_executable, "check", "--kit", new_kit, ".", cwd=kit_directory)
    assert "another kit" in output

    run_subprocess(grader_executable, "update", new_kit, cwd=kit_directory)
    output = run_subprocess(grader_executable, "check", cwd=kit_directory)
    assert "30 of 30 public checks went well" in output
    assert "another kit" not in output
