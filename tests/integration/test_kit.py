"""Tests `grader release`, and `grader check` in a released kit."""

import json
import os
import re
import shutil
from xml.etree import ElementTree

import pytest

from grader.assignment.loading import load_assignment
from grader.assignment.paths import locate_assignment
from grader.kit.folder import find_kit
from grader.kit.hand_in import gather
from grader.kit.precheck import precheck
from grader.kit.recording import KitManifest, KitRecording
from grader.values.type_handler import generate_source
from tests.support.factories import (
    CORRECT_MSE_SOURCE,
    EXAMPLES_DIRECTORY,
    HW1_SOLUTION_SOURCE,
    MEAN_GRADIENT_SOURCE,
    build_hw1_module,
    replace_in_file,
    write_tree,
)
from tests.support.processes import run_batch, run_grader
from tests.support.results import read_gradebook, read_result
from tests.support.starter_paths import CHECKS_PATH, HANDOUT_PATH, REFERENCE_PATH, RUBRIC_PATH

pytestmark = pytest.mark.extended


def test_precheck_reports_the_points_of_hidden_checks_and_written_answers(kit_directory):
    output = run_grader("check", cwd=kit_directory, status=1)
    assert "0 of 30 public checks passed" in output
    assert "cannot see 35.5 points for hidden checks or 34 for written answers" in output
    feedback_page = (kit_directory / "grader-report/feedback.html").read_text(encoding="utf-8")
    assert "This is not your grade" in feedback_page


def test_part_option_checks_only_that_part_and_rejects_an_unknown_id(kit_directory):
    write_tree(kit_directory, {"mine.py": build_hw1_module(MEAN_GRADIENT_SOURCE)})
    output = run_grader("check", "--part=huber_gradient", cwd=kit_directory, status=1)
    assert "a sum, not a mean" in output

    output = run_grader("check", kit_directory / "mine.py", "--part=huber_descent", status=1)
    assert "Not judged yet: it relies on your `huber_gradient`" in output
    assert "FAIL" not in output

    output = run_grader("check", "--part=hubr", cwd=kit_directory, status=2)
    assert "The parts are: concepts, rank_nullspace" in output


@pytest.mark.slow
def test_precheck_validates_only_the_format_of_concept_answers(kit_directory):
    write_tree(kit_directory, {"mine.py": HW1_SOLUTION_SOURCE.replace(": False", ": True")})
    run_grader("check", "--part=concepts", cwd=kit_directory, status=0)

    misspelled_source = HW1_SOLUTION_SOURCE.replace('"regression"', '"regresion"')
    write_tree(kit_directory, {"mine.py": misspelled_source})
    output = run_grader("check", "--part=concepts", cwd=kit_directory, status=1)
    assert "should be 'regression' or 'classification'" in output


def test_kit_contains_no_hidden_check_id_rubric_item_or_concept_answer(released_kit):
    rubric = load_assignment(locate_assignment("hw1")).rubric
    hidden_check_ids = [
        check_id
        for check_id, entry in rubric.entry_by_check_id.items()
        if not entry.public and "test_curves" not in check_id
    ]
    item_texts = [item.text for part in rubric.parts for item in part.items if "$" not in item.text]
    assert hidden_check_ids and item_texts
    kit_text = "".join(
        path.read_text(errors="replace") for path in released_kit.rglob("*") if path.is_file()
    )
    assert [secret for secret in hidden_check_ids + item_texts if secret in kit_text] == []

    manifest = KitManifest.model_validate_json((released_kit / "grader_kit/kit.json").read_bytes())
    recording = KitRecording.from_bytes(
        (released_kit / "grader_kit/recording.bin").read_bytes(), manifest
    )
    assert not [key for key in recording.runs if key.startswith("concepts")]
    text_with_hints = kit_text + " ".join(mistake.hint for mistake in recording.mistakes)
    assert not re.findall(r"test error (?:can|may) rise|test the determinant", text_with_hints)
    assert "You add" in text_with_hints


@pytest.mark.parametrize(
    "student", sorted(path.stem for path in (EXAMPLES_DIRECTORY / "hw1").iterdir())
)
@pytest.mark.slow
def test_precheck_and_batch_agree_on_public_check_outcomes(released_kit, example_results, student):
    [submission_path] = (EXAMPLES_DIRECTORY / "hw1").glob(f"{student}*")
    kit = find_kit(released_kit)
    precheck_result = precheck(kit, gather(kit, submission_path).files)
    precheck_outcomes, batch_outcomes = (
        {check.id: check.outcome for check in result.checks() if check.public}
        for result in (precheck_result, read_result(example_results, student))
    )
    mismatched_check_ids = {
        check_id
        for check_id, outcome in precheck_outcomes.items()
        if outcome not in (batch_outcomes[check_id], "undecided")
    }
    assert mismatched_check_ids == set()


@pytest.mark.slow
def test_hard_coded_answers_pass_the_precheck_but_score_zero(kit_directory, grade_files):
    kit = find_kit(kit_directory)
    function_names = [
        "matrix_rank",
        "is_positive_definite",
        "ridge",
        "huber_loss",
        "margin",
        "predict",
        "perceptron_step",
    ]
    statements = ["import numpy as np", "from numpy import array"]
    for name in function_names:
        lookup_table = {
            repr(case.last_call_inputs[0]): generate_source(case.expected)
            for check in kit.assignment.checks_by_function[name]
            for case in check.inputs()
        }
        statements.append(
            f"def {name}(*args):\n    return eval({lookup_table!r}.get(repr(args), '0'))"
        )
    files = {"mine.py": "\n".join(statements).encode()}
    checks = precheck(find_kit(kit_directory), files).checks()
    assert {check.outcome for check in checks if check.function in function_names} == {"passed"}
    assert grade_files(files).automatic_score == 0


@pytest.mark.slow
def test_batch_ignores_modified_kit_files_in_a_cloned_repository(kit_directory, tmp_path, sandbox):
    modified_paths = [
        "grader_kit/grader/grading.py",
        "test_public.py",
        "grader_kit/p2.py",
        ".git/hooks/p2.py",
    ]
    write_tree(kit_directory, dict.fromkeys(modified_paths, HW1_SOLUTION_SOURCE))
    concepts_source = HW1_SOLUTION_SOURCE.partition("def ")[0]
    write_tree(
        kit_directory, {"data/X.npy": "", "p1.py": concepts_source + "np.load('data/X.npy')"}
    )
    shutil.move(kit_directory, write_tree(tmp_path / "clones", {}) / "ann")
    output_directory = tmp_path / "out"
    run_batch(tmp_path / "clones", "hw1", output_directory)
    assert read_gradebook(output_directory)["ann"]["automatic"] == "8"
    load_problems = read_result(output_directory, "ann").load_problems
    assert "p1.py" not in {problem.location.file for problem in load_problems}


def test_student_output_cannot_inject_github_actions_workflow_commands(kit_directory, tmp_path):
    payload = "\\n::add-mask::x\\n##[error]y\\x1b[2J</pre><h1>"
    source = (
        f"def ridge(X, y, lam):\n    import os\n    print('{payload}')\n"
        f"    raise ValueError('{payload}' + os.environ.get('GITHUB_TOKEN', ''))"
    )
    write_tree(kit_directory, {"a,b:c.py": "import numpy as np\n" + source})
    token, summary_path = "hush", tmp_path / "summary"
    environment = os.environ | {
        "GITHUB_ACTIONS": "true",
        "GITHUB_STEP_SUMMARY": str(summary_path),
        "GITHUB_TOKEN": token,
    }
    output = run_grader("check", cwd=kit_directory, env=environment, status=1)

    commands = [line.strip() for line in output.splitlines() if line.strip().startswith("::")]
    assert len(commands) == 10
    assert all(command.startswith("::error file=") for command in commands)
    assert commands[0].startswith("::error file=a%2Cb%3Ac.py,line=5,title=ridge::ValueError")
    assert not [fragment for fragment in ("##[", "\x1b", token) if fragment in output]
    assert "&lt;/pre&gt;&lt;h1&gt;" in summary_path.read_text(encoding="utf-8")

    junit_report = ElementTree.parse(kit_directory / "grader-report/junit.xml").getroot()
    classroom_report = json.loads((kit_directory / "grader-report/result.json").read_text())
    assert int(junit_report.get("tests")) == 30
    assert classroom_report["max-score"] == len(classroom_report["tests"]) == 30


@pytest.mark.slow
def test_svm_kit_passes_a_correct_notebook_and_shows_a_hint_for_a_known_mistake(tmp_path):
    svm_kit = tmp_path / "kit"
    run_grader("release", "--assignment=svm", "--out", svm_kit)
    run_grader("check", EXAMPLES_DIRECTORY / "svm/right_with_smo.ipynb", cwd=svm_kit, status=0)
    output = run_grader("check", EXAMPLES_DIRECTORY / "svm/dual_slips.ipynb", cwd=svm_kit, status=1)
    assert "An equality can push either way" in output


# Each value is ({path: (old_text, new_text)}, the expected error message).
LEAK_CASES = {
    "reference source in the handout": (
        {HANDOUT_PATH: ("*Your answer:*", "Hint: `return np.mean((X@theta-y)**2)`")},
        "holds mean_squared_error from solution.py",
    ),
    "correct implementation in the template": (
        {
            HANDOUT_PATH: (
                "    raise NotImplementedError",
                "    return sum((y - X @ theta) ** 2) / len(y)",
            )
        },
        "the template already passes",
    ),
    "public check with a private rule": (
        {CHECKS_PATH: ('error")', 'error", lambda trial: None)')},
        "must be a top-level function in public_rules.py",
    ),
    "answer variable in the recording": (
        {
            REFERENCE_PATH: ("as np", "as np\nanswer = 42"),
            CHECKS_PATH: (
                "def error_small",
                'def unused(rng): pass\n@check("answer")\ndef error_small(): yield ()\ndef also_unused',
            ),
        },
        "the recording holds the value of answer",
    ),
}


@pytest.mark.parametrize("case_name", LEAK_CASES)
@pytest.mark.slow
def test_release_writes_no_kit_when_it_detects_a_leak(starter_assignment, tmp_path, case_name):
    replacement_by_path, expected_message = LEAK_CASES[case_name]
    for path, replacement in replacement_by_path.items():
        replace_in_file(starter_assignment / path, *replacement)
    output = run_grader(
        "release", "--assignment", starter_assignment, "--out", tmp_path / "kit", status=2
    )
    assert expected_message in output
    assert not (tmp_path / "kit").exists()


def test_held_out_data_is_excluded_from_the_kit_and_the_sandbox(starter_assignment, tmp_path):
    replace_in_file(
        starter_assignment / RUBRIC_PATH,
        "total = 10",
        'total = 10\ndata = { files = ["a.txt"], held_out = ["b.txt"] }',
    )
    data_directory = write_tree(tmp_path / "data", {"a.txt": "open", "b.txt": "closed"})
    release_arguments = "release", "--assignment", starter_assignment, "--data", data_directory
    run_grader(*release_arguments, "--out", tmp_path / "kit")
    assert os.listdir(tmp_path / "kit/data") == ["a.txt"]

    submissions_directory = write_tree(
        tmp_path / "in", {"ann.py": CORRECT_MSE_SOURCE + "open('data/a.txt')\nopen('data/b.txt')"}
    )
    run_batch(submissions_directory, starter_assignment, tmp_path / "out", "--data", data_directory)
    load_problems = read_result(tmp_path / "out", "ann").load_problems
    assert [problem.location.source for problem in load_problems] == ["open('data/b.txt')"]

    # A public file with the content of a held-out file is also a leak.
    write_tree(data_directory, {"a.txt": "closed"})
    output = run_grader(*release_arguments, "--out", tmp_path / "k2", status=2)
    assert "is the held-out b.txt" in output
