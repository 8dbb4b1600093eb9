"""Enumerates the reasons for which a check needs manual review."""

import enum

DEFAULT_REMEDY = "Read it in `grader mark RESULTS`, or put a corrected copy through `grader batch`."
_MARK_REMEDY = "Settle it in `grader mark RESULTS`."
_LIMITS_REMEDY = "Raise the rubric's `[limits]`, and run `grader batch --out RESULTS`."
_REGRADE_REMEDY_PREFIX = (
    "Regrade with `grader batch --out RESULTS --python PATH`, where PATH is a Python that has"
)


@enum.unique
class ReviewKind(enum.Enum):
    """A cause of manual review.

    Each value is a format string that completes "3 students need ...", and optionally a remedy.
    """

    def __init__(self, requirement_template: str, remedy: str = DEFAULT_REMEDY) -> None:
        self.requirement_template, self.remedy = requirement_template, remedy

    # The cases ran, but their results are inconclusive.
    INCONCLUSIVE_ANSWER = "{subject}", _MARK_REMEDY
    REQUESTED_BY_RUBRIC = "a look at {subject}", _MARK_REMEDY
    INCOMPATIBLE_HELPER = (
        "a look at a function that fits only their own wrong {helpers}",
        "Read it in `grader mark RESULTS`.",
    )

    # Code other than the answer exceeded a resource limit.
    LIMIT_IN_LOADING = (
        "higher limits for top-level code that an answer may depend on",
        _LIMITS_REMEDY,
    )
    LIMIT_IN_OTHER_CODE = (
        "more time, or a fresh start, after their other code used up a limit",
        _LIMITS_REMEDY,
    )

    # The same code may run in the student's environment.
    NEWER_PYTHON = "Python {version} or newer", f"{_REGRADE_REMEDY_PREFIX} it."
    CHANGED_API = "a version of {library} that has `{name}`", f"{_REGRADE_REMEDY_PREFIX} it."
    CHANGED_BEHAVIOR = "{version}", f"{_REGRADE_REMEDY_PREFIX} it."
    MISSING_INDIRECT_PACKAGE = (
        "a package that `{library}` depends on",
        f"{_REGRADE_REMEDY_PREFIX} it.",
    )
    MISSING_PACKAGE = (
        "the package `{package}`",
        "If you allow it, install it, add it to the rubric's `packages`, and run `grader batch --out "
        "RESULTS`. It may instead be a typo, or a file that was not handed in.",
    )
    PASSED_IN_PRECHECK = (
        "{versions}, on which their pre-check passed",
        f"{_REGRADE_REMEDY_PREFIX} those versions, or settle it in `grader mark RESULTS`.",
    )
    ENVIRONMENT_ERROR_ON_PRIVATE_CASE = "another package or version"
    UNSUPPORTED_MODULE = "`{module}`, which the sandbox does not support"
    DENIED_BY_SANDBOX = "a look at code that the sandbox does not let run"
    SYSTEM_ENCODING = "a look at code that relies on their system's encoding"
    LOCAL_RESOURCE = "a look at a path or resource that may exist only on the student's machine"
    COLAB_ONLY = "a look at code that runs only on Colab"
    MISSING_RUN_FILE = "a file that they `%run`, and that was not handed in"

    # The loaded value may differ from the value in the student's run.
    CELL_ORDER = "a look at an answer that depends on the order in which its cells run"
    EXTERNAL_CHANGE = (
        "a look at an answer that depends on a main guard, `%reset`, an exit or another file"
    )
    REPLACED_ANSWER = "a look at an answer that a later statement replaces"
    REDEFINED_GLOBAL = "a look at an answer whose helper or global is redefined later"
    CONFLICTING_DEFINITIONS = "a look at an answer that two files define differently"

    # The answer may be elsewhere in the submission.
    MISNAMED_ANSWER = "a look at an answer under another name"
    MISPLACED_ANSWER = "a look at an answer that stands where it cannot run"
    IMPORTED_ANSWER = "a ruling on an answer that is only imported"
    REORDERED_PARAMETERS = "a look at a function whose parameters are in another order"
    MISSING_PROGRAM = "a look at code that is not in the program which was asked for"
    FEW_REQUIRED_NAMES = "a look at work that has few of the required names"
    ANSWERS_IN_DOCUMENT = "a look at a document that came with an unfilled template"
    UNREADABLE_FILE = (
        "a file to be opened by hand",
        "Unpack or repair it, and put the result through `grader batch`.",
    )
