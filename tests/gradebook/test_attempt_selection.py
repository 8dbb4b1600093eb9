"""Tests which attempt is graded, and how many days late it is."""

import pytest

from grader.common.errors import UserError
from grader.gradebook.model.events import AttemptOverride, BatchWithdrawal
from grader.gradebook.model.policy import Policy
from tests.support.gradebooks import GradebookBuilder

DEADLINE = "2027-01-01 23:59"


@pytest.fixture
def builder():
    """Return a student who earned 2 points before DEADLINE, and 6 points one day after it."""
    builder = GradebookBuilder("ann")
    builder.add_attempt("ann", "on time", ("passed", "wrong"), "2027-01-01 12:00")
    builder.start_batch()
    builder.add_attempt("ann", "late", time="2027-01-02 12:00")
    builder.policy = Policy(deadline=DEADLINE, percent_per_day=10)
    return builder


def get_score_and_late_days(builder):
    grade = builder.compute_grade("ann")
    return grade.automatic_score, grade.late_day_count


def test_latest_attempt_is_selected(builder):
    assert get_score_and_late_days(builder) == (6, 1)


def test_attempts_are_ordered_by_timestamp_and_not_by_batch(builder):
    builder.start_batch()
    builder.add_attempt("ann", "oldest", ("wrong", "wrong"), "2026-12-30 12:00")
    assert get_score_and_late_days(builder) == (6, 1)


def test_late_attempt_is_skipped_when_the_policy_rejects_late_work(builder):
    builder.policy = Policy(deadline=DEADLINE, accept_late=False)
    assert get_score_and_late_days(builder) == (2, 0)


def test_extension_replaces_the_deadline(builder):
    builder.policy = Policy(deadline=DEADLINE, extensions={"ann": "2027-01-02 12:00"})
    assert get_score_and_late_days(builder) == (6, 0)


def test_extension_for_an_unknown_id_raises_user_error(builder):
    builder.policy = Policy(deadline=DEADLINE, extensions={"anne": "2027-01-02 12:00"})
    with pytest.raises(UserError, match="anne"):
        builder.build_gradebook()


def test_attempt_override_expires_when_new_code_is_submitted(builder):
    numbers = [attempt.number for attempt in builder.build_gradebook().events.list_attempts()]
    override = AttemptOverride(owner="ann", candidate_attempts=numbers, attempts=numbers[:1])
    builder.append_event(override)
    assert get_score_and_late_days(builder) == (2, 0)
    builder.start_batch()
    builder.add_attempt("ann", "newest", ("wrong", "passed"), "2027-01-03 12:00")
    assert get_score_and_late_days(builder) == (4, 2)


def test_attempts_of_a_withdrawn_batch_are_ignored(builder):
    builder.append_event(BatchWithdrawal(batch=builder.batch_number))
    assert get_score_and_late_days(builder) == (2, 0)


@pytest.mark.parametrize(("percent_per_day", "expected_total"), [(0, 10), (10, None)])
def test_missing_timestamp_blocks_the_total_only_with_a_penalty(percent_per_day, expected_total):
    builder = GradebookBuilder("ann")
    builder.policy = Policy(deadline=DEADLINE, percent_per_day=percent_per_day)
    builder.add_attempt("ann", "undated")
    builder.add_mark("ann", 4)
    assert builder.compute_grade("ann").final_total == expected_total
