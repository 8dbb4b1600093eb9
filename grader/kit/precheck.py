"""Runs a kit's public checks with the same judge and runner that final grading uses."""

import contextlib
import importlib.metadata
import importlib.util
import os
import re
from collections.abc import Collection, Iterator, Mapping

from grader.common.errors import UserError
from grader.common.sources import (
    UnreadableSourceError,
    is_notebook,
    is_source_file,
    normalize_file_extensions,
    parse_code_cells,
)
from grader.execution.launch.local import LocalSandbox
from grader.execution.launch.startup import IN_RUNNER_VARIABLE
from grader.execution.runner.versions import find_differing_versions, format_versions
from grader.grading import grade_submission
from grader.judge.case_suite import CaseSuite
from grader.judge.outcomes import discard_other_outcomes
from grader.judge.result import GradingStatus, Outcome, Result
from grader.kit.folder import Kit
from grader.submissions.deliverables import find_missing_deliverables

_INSTALL_COMMAND = "pip install -r requirements.txt"
_MISSING_MODULE_PATTERN = re.compile(r"No module named '(\w+)'")


def precheck(
    kit: Kit, files: Mapping[str, bytes], check_ids: Collection[str] | None = None
) -> Result:
    """Grade `files` on the public checks `check_ids`, or on all of them if `check_ids` is None."""
    assignment = kit.assignment
    functions = check_ids and {assignment.checks[check_id].function for check_id in check_ids}
    files_to_run = select_files_to_run(kit, files)
    result = grade_submission(
        create_precheck_suite(kit, files_to_run),
        create_precheck_sandbox(kit),
        "your work",
        files_to_run,
        functions,
    )
    if check_ids:
        discard_other_outcomes(result, check_ids)
    result.missing_deliverables = (
        [] if check_ids else find_missing_deliverables(files, assignment.rubric.deliverables)
    )
    result.notices += [*_iter_package_notices(kit, result), *_iter_version_notices(kit, result)]
    return result


def select_files_to_run(kit: Kit, files: Mapping[str, bytes]) -> dict[str, bytes]:
    """Return `files` without the notebooks that have no code, or only the template's code.

    Such a notebook affects no check, and omitting it avoids a dependency on Jupyter. If no source
    file would remain, all of `files` is returned.
    """

    def extract_code(name: str, content: bytes) -> list[str] | None:
        with contextlib.suppress(UnreadableSourceError):
            return [
                cell.text.strip() for cell in parse_code_cells(name, content) if cell.text.strip()
            ]
        return None

    template_code = [
        extract_code(name, content)
        for name, content in kit.template_files.items()
        if is_notebook(name)
    ]
    selected_files = {
        name: content
        for name, content in files.items()
        if not is_notebook(name) or extract_code(name, content) not in [[], *template_code]
    }
    return selected_files if any(map(is_source_file, selected_files)) else dict(files)


def create_precheck_suite(kit: Kit, files: Mapping[str, bytes]) -> CaseSuite:
    """Return the public cases of `kit`. Raise UserError if this process cannot check `files`."""
    if os.environ.get(IN_RUNNER_VARIABLE):
        raise UserError("The check does not run while your work is being checked.")
    notebooks = list(filter(is_notebook, normalize_file_extensions(files)))
    if notebooks and not all(map(importlib.util.find_spec, ["nbclient", "ipykernel"])):
        raise UserError(
            f"Checking {notebooks[0]} needs Jupyter's libraries. "
            f"Install them with: {_INSTALL_COMMAND}"
        )
    return CaseSuite(kit.assignment, kit.load_data(), None)


def create_precheck_sandbox(kit: Kit) -> LocalSandbox:
    return LocalSandbox(allowed_modules=kit.manifest.modules)


def has_passed_all_checks(result: Result) -> bool:
    return result.status is GradingStatus.GRADED and all(
        check.outcome in (Outcome.PASSED, Outcome.NOT_RUN) for check in result.checks()
    )


def _iter_package_notices(kit: Kit, result: Result) -> Iterator[str]:
    messages = [problem.message for problem in result.load_problems]
    messages += [check.failure.message for check in result.checks() if check.failure]
    package_list = ", ".join(name for name in kit.manifest.versions if name != "python")
    for name in dict.fromkeys(_MISSING_MODULE_PATTERN.findall(" ".join(messages))):
        if name in kit.manifest.modules:
            yield f"Grading has `{name}`, but it is not installed here. Run: {_INSTALL_COMMAND}"
        elif package_list:
            yield (
                f"Grading cannot import `{name}`, so neither can this check. "
                f"It offers {package_list}, Python's own library and the files in your folder."
            )


def _iter_version_notices(kit: Kit, result: Result) -> Iterator[str]:
    if packages := find_differing_versions(kit.manifest.versions, result.versions):
        yield (
            f"Grading uses {format_versions(kit.manifest.versions, packages)}, and you have "
            f"{format_versions(result.versions, packages)}. Code that runs here may not run there."
        )
    installed_version = next(
        (distribution.version for distribution in importlib.metadata.distributions(name="grader")),
        "",
    )
    is_from_kit = "+" in installed_version
    if is_from_kit and kit.manifest.package_version not in ("", installed_version):
        yield f"The installed grader is from another kit. Run: {_INSTALL_COMMAND}"
