"""Tests the conversion of student ids to directory names."""

from grader.gradebook.storage.results_directory import sanitize_path_component


def test_sanitized_ids_are_unique_and_cannot_cause_path_traversal():
    unsafe_ids = ["..", ".", "", "a/b", "a\\b", "NUL", "x" * 300, "x" * 301]
    safe_ids = ["a_b", "李明", "00123"]
    names = [sanitize_path_component(student_id) for student_id in unsafe_ids + safe_ids]
    assert len(set(names)) == len(names)
    assert [name for name in names if not name or name[0] == "." or set("/\\") & set(name)] == []
    assert names[len(unsafe_ids) :] == safe_ids
