"""Tests how results, marks and the late policy combine into a grade."""

import pytest

from grader.gradebook.model.events import RubricVersion, UndoEvent
from grader.gradebook.model.policy import Policy
from grader.judge.result import GradingStatus, ReviewReason
from grader.judge.review.kinds import ReviewKind
from tests.support.gradebooks import GradebookBuilder, build_rubric


@pytest.fixture
def builder():
    """Return a class of two, in which ann has earned 2 of the 6 automatic points."""
    builder = GradebookBuilder("ann", "bo")
    builder.add_attempt("ann", "first", ("passed", "wrong"), "2027-01-02 12:00")
    return builder


def test_total_is_none_until_the_written_part_is_marked(builder):
    grade = builder.compute_grade("ann")
    assert (grade.automatic_score, grade.provisional_total, grade.final_total) == (2, 2, None)
    builder.add_mark("ann", 3)
    assert builder.compute_grade("ann").final_total == 5


def test_student_without_a_submission_has_a_total_of_zero(builder):
    grade = builder.compute_grade("bo")
    assert (grade.status, grade.final_total) == (GradingStatus.MISSING, 0)


def test_selected_items_determine_the_score(builder):
    builder.add_mark("ann", None, items=[1, 1])
    part = builder.compute_grade("ann").parts["proof"]
    assert (part.score, part.selected_items) == (1, [False, True])


@pytest.mark.parametrize(
    "mark",
    [{"score": -1}, {"score": 4.5}, {"score": 0, "items": [2]}, {"score": 6, "part_id": "code"}],
    ids=["negative", "above the maximum", "unknown item", "override without a comment"],
)
def test_invalid_mark_raises_value_error(builder, mark):
    with pytest.raises(ValueError, match=mark.get("part_id", "proof")):
        builder.add_mark("ann", **mark)


def test_override_replaces_the_part_score_but_not_the_automatic_score(builder):
    builder.add_mark("ann", 5, "code", "Only a sign is wrong")
    grade = builder.compute_grade("ann")
    assert (grade.parts["code"].score, grade.automatic_score) == (5, 2)


def test_undo_restores_the_previous_mark_and_redo_reapplies_it(builder):
    builder.add_mark("ann", 1)
    event_numbers = [builder.add_mark("ann", 4).number]
    builder.append_event(UndoEvent(event_numbers=event_numbers))
    assert builder.compute_grade("ann").final_total == 3
    builder.append_event(UndoEvent(event_numbers=event_numbers, is_redo=True))
    assert builder.compute_grade("ann").final_total == 6


def test_new_attempt_sends_an_existing_mark_back_for_review(builder):
    builder.add_mark("ann", 4)
    builder.start_batch()
    builder.add_attempt("ann", "second", time="2027-01-03 12:00")
    grade = builder.compute_grade("ann")
    assert grade.parts["proof"].review_reason
    assert (grade.automatic_score, grade.final_total) == (6, None)


def test_held_check_blocks_the_total_until_its_part_is_marked(builder):
    reason = ReviewReason.from_kind(ReviewKind.MISSING_PACKAGE, package="sympy")
    builder.add_attempt("bo", "held", ("undecided", "undecided"), review_reason=reason)
    builder.add_mark("bo", 4)
    grade = builder.compute_grade("bo")
    assert [reason.kind for reason in grade.review_reasons] == [ReviewKind.MISSING_PACKAGE]
    assert grade.final_total is None
    builder.add_mark("bo", 6, "code", "It runs with sympy")
    grade = builder.compute_grade("bo")
    assert (grade.review_reasons, grade.final_total) == ([], 10)


def test_changed_check_points_rescore_stored_outcomes(builder):
    builder.append_event(RubricVersion(rubric=build_rubric(points=(5, 1))))
    assert builder.compute_grade("ann").automatic_score == 5


def test_changed_tolerance_invalidates_stored_outcomes(builder):
    builder.append_event(RubricVersion(rubric=build_rubric(tolerance={"relative": 0.1})))
    assert builder.compute_grade("ann").parts["code"].score is None


def test_changed_assignment_sources_invalidate_stored_outcomes(builder):
    builder.start_batch("edited sources")
    assert builder.compute_grade("ann").parts["code"].score is None


def test_selected_items_follow_reordering_and_new_points(builder):
    builder.add_mark("ann", None, items=[0])
    rubric = build_rubric(items=(("Factor", 2), ("Chain rule", 2)))
    builder.append_event(RubricVersion(rubric=rubric))
    part = builder.compute_grade("ann").parts["proof"]
    assert (part.score, part.selected_items) == (2, [False, True])


def test_late_penalty_applies_to_automatic_and_written_points(builder):
    builder.policy = Policy(deadline="2027-01-01 09:00", percent_per_day=10)
    builder.add_mark("ann", 3)
    grade = builder.compute_grade("ann")
    assert (grade.late_day_count, grade.penalty_points, grade.final_total) == (2, 1, 4)


def test_unmatched_attempt_blocks_students_without_a_submission(builder):
    builder.add_attempt("not_enrolled", "other")
    assert builder.compute_grade("bo").final_total is None
    builder.add_mark("ann", 3)
    assert builder.compute_grade("ann").final_total == 5
