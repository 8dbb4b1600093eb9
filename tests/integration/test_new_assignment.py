"""Tests `grader new`, and the commands and code blocks in docs/authoring.md."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support.factories import (
    REPOSITORY_ROOT,
    get_modification_times,
    replace_in_file,
    write_tree,
)
from tests.support.processes import run_grader, run_grader_in_process, run_subprocess
from tests.support.results import read_gradebook

pytestmark = pytest.mark.extended

# The groups are the target file (if any), the language and the code.
CODE_BLOCK_PATTERN = re.compile(
    r"(?:Add to `(\S+)`[^`]*)?^(?:```+)(\w+)\n(.*?)^```+\n(?!`)", re.S | re.M
)


def test_new_assignment_passes_the_audit_and_is_not_overwritten(tmp_path):
    run_grader("new", "week3", cwd=tmp_path)
    assert "(100.0%)" in run_grader("audit", "--assignment=week3", cwd=tmp_path)
    assert "already exists" in run_grader("new", "week3", cwd=tmp_path, status=2)


def test_authoring_guide_code_blocks_produce_a_gradebook_and_a_kit(tmp_path, sandbox):
    """Run each `sh` block, and append each block that follows "Add to `file`" to that file."""
    guide_text = (REPOSITORY_ROOT / "docs/authoring.md").read_text(encoding="utf-8")
    tutorial_text = guide_text.partition("\n## Reference")[0]
    search_path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": search_path}
    appended_lines = []
    for relative_path, language, code in CODE_BLOCK_PATTERN.findall(tutorial_text):
        if language == "sh":
            run_subprocess("bash", "-ec", code, cwd=tmp_path, env=environment)
        else:
            with (tmp_path / relative_path).open("a", encoding="utf-8") as target_file:
                target_file.write("\n" + code)
            appended_lines += [line for line in code.splitlines() if line.strip()]
    assert 0 < len([line for line in appended_lines if not line.startswith("```")]) <= 20
    automatic_scores = [row["automatic"] for row in read_gradebook(tmp_path / "results").values()]
    assert automatic_scores == ["10", "0"]
    assert (tmp_path / "kit/test_public.py").exists()


@pytest.mark.slow
def test_new_from_bundled_assignment_creates_an_editable_copy_without_modifying_the_original(
    tmp_path,
):
    bundled_directories = [
        REPOSITORY_ROOT / parent_name / "hw1"
        for parent_name in ("reference", "rubrics", "submissions_template")
    ]
    original_modification_times = get_modification_times(*bundled_directories)
    assignment_directory = tmp_path / "mine"
    rubric_file = assignment_directory / "rubrics/mine/rubric.toml"
    run_grader_in_process("new", assignment_directory, "--from", "hw1-course")
    replace_in_file(rubric_file, "template = false\n", "")
    replace_in_file(rubric_file, "generated = false", "generated = true")
    assert "based_on" not in rubric_file.read_text("utf-8")
    replace_in_file(
        assignment_directory / "submissions_template/mine/handout.md", "# Homework 1", "# Autumn"
    )
    run_grader_in_process("template", "--assignment", assignment_directory)
    run_grader_in_process(
        "release", "--assignment", assignment_directory, "--out", tmp_path / "kit"
    )
    assert "# Autumn" in (tmp_path / "kit/mine.ipynb").read_text("utf-8")
    write_tree(
        tmp_path, {"fall.toml": (REPOSITORY_ROOT / "rubrics/hw1-course/rubric.toml").read_bytes()}
    )
    assert "--from hw1" in run_grader_in_process(
        "template", "--assignment", tmp_path / "fall.toml", status=2
    )
    assert get_modification_times(*bundled_directories) == original_modification_times
