"""Tests the matching of submitted paths against a rubric's deliverables."""

from grader.submissions.deliverables import find_missing_deliverables


def test_only_deliverables_without_a_matching_submitted_path_are_missing():
    deliverables = ["*.pdf", "p3/outputs/summary.json", "p5/outputs/summary.json", "p5/p5.py"]
    submitted_paths = ["docs/HW.PDF", "P5.py", "code/p5/outputs/summary.json"]
    assert find_missing_deliverables(submitted_paths, deliverables) == ["p3/outputs/summary.json"]
