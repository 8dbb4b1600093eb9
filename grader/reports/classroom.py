"""Formats Classroom 50's result.json. Scores must be integers, so each public check is 1 point."""

import json
import subprocess
from collections.abc import Mapping
from datetime import UTC, datetime

from grader.judge.result import Outcome, Result


def format_classroom_result(assignment: str, result: Result, environment: Mapping[str, str]) -> str:
    has_passed_by_id = {
        check.id: check.outcome is Outcome.PASSED for check in result.checks() if check.public
    }
    report = {
        "schema": "classroom50/result/v1",
        "classroom": environment.get("CLASSROOM", ""),
        "assignment": environment.get("ASSIGNMENT", assignment),
        "submission": environment.get("SUBMISSION_TAG", ""),
        "commit": environment.get("COMMIT_URL", ""),
        "release": environment.get("RELEASE_URL", ""),
        "review": environment.get("REVIEW_URL") or environment.get("COMMIT_URL", ""),
        "datetime": _get_commit_time().strftime("%Y-%m-%dT%H:%M:%SZ"),
        "score": sum(has_passed_by_id.values()),
        "max-score": len(has_passed_by_id),
        "tests": [
            {"test-name": id, "passed": has_passed, "score": int(has_passed), "max-score": 1}
            for id, has_passed in has_passed_by_id.items()
        ],
    }
    return json.dumps(report, indent=1) + "\n"


def _get_commit_time() -> datetime:
    """Return the time of the last Git commit, or the current time outside a Git repository."""
    try:
        timestamp = subprocess.run(
            ["git", "log", "-1", "--format=%ct"], capture_output=True, check=True
        ).stdout
        return datetime.fromtimestamp(int(timestamp), UTC)
    except (OSError, ValueError, subprocess.CalledProcessError):
        return datetime.now(UTC)
