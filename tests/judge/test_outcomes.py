"""Tests the module that writes outcomes, and the scores that follow from them."""

import ast

import pytest

from grader.judge.outcomes import create_check_results, discard_other_outcomes
from grader.judge.result import CheckResult, GradingStatus, Outcome
from grader.judge.scoring import score_submission
from tests.support.factories import MEAN_GRADIENT_SOURCE, REPOSITORY_ROOT
from tests.support.gradebooks import build_rubric
from tests.support.in_process_judging import judge_hw1_source


def score_outcomes(*outcomes):
    checks = [
        CheckResult(id=f"check_{index}", outcome=outcome) for index, outcome in enumerate(outcomes)
    ]
    return score_submission(build_rubric(), "ann", {check.id: check for check in checks}, {})


def writes_outcome(node):
    """Return whether `node` assigns `.outcome`, or passes an outcome to CheckResult or `update`."""
    match node:
        case ast.Attribute(attr="outcome", ctx=ast.Store()):
            return True
        case ast.Call(func=ast.Name("CheckResult"), keywords=keywords):
            return any(keyword.arg == "outcome" for keyword in keywords)
        case ast.keyword(arg="update"):
            return "'outcome'" in ast.unparse(node)
    return False


def test_only_the_outcomes_module_writes_outcomes():
    package = REPOSITORY_ROOT / "grader"
    writers = [
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if b"outcome" in (source := path.read_bytes())
        and any(map(writes_outcome, ast.walk(ast.parse(source))))
    ]
    assert writers == ["judge/outcomes.py"]


def test_passed_result_lists_the_helpers_that_were_replaced():
    verdicts = judge_hw1_source(MEAN_GRADIENT_SOURCE, "huber_gradient", "gradient_descent")
    results = create_check_results(verdicts["gradient_descent"]).values()
    assert {helper for result in results for helper in result.replaced_helpers} == {
        "huber_gradient"
    }


@pytest.mark.parametrize(
    ("outcome", "expected_score"),
    [
        (Outcome.PASSED, 6),
        (Outcome.WRONG, 2),
        (Outcome.CODE_FAILED, 2),
        (Outcome.UNDECIDED, None),
        (Outcome.GRADER_FAILED, None),
        (Outcome.NOT_RUN, None),
    ],
)
def test_part_has_a_score_only_if_every_check_is_decided(outcome, expected_score):
    result = score_outcomes(Outcome.PASSED, outcome)
    assert result.parts[0].score == result.final_automatic_score == expected_score
    assert (result.status is GradingStatus.GRADER_FAILED) == (outcome is Outcome.GRADER_FAILED)


def test_unselected_checks_are_reset_to_not_run():
    result = score_outcomes(Outcome.WRONG, Outcome.PASSED)
    discard_other_outcomes(result, ["check_1"])
    assert [check.outcome for check in result.checks()] == [Outcome.NOT_RUN, Outcome.PASSED]
