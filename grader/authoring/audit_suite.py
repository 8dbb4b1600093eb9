"""Defines the audit's tasks, which grade correct, trivial, incorrect and mutated solutions."""

import ast
import importlib.util
import inspect
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from grader.assignment.checks import Check
from grader.assignment.handout import build_template
from grader.assignment.mistakes import KnownMistake
from grader.assignment.model import get_top_level_name
from grader.assignment.oracle import ReferenceSolution
from grader.assignment.paths import AssignmentPaths
from grader.authoring.false_repairs import FalseRepair, FalseRepairFinder
from grader.authoring.in_process_variants import load_mistake, load_mutant
from grader.authoring.mutants import Mutant, generate_mutants
from grader.authoring.release.leaks import grade_template_formats
from grader.authoring.release.recorder import build_kit_suite
from grader.authoring.synthetic_submissions import (
    SyntheticSubmission,
    generate_broken_submissions,
    generate_trivial_executors,
    return_first_argument,
)
from grader.diagnosis.check_explanations import explain_review_reason, explain_verdicts
from grader.diagnosis.mistake_matching import has_degenerate_outputs
from grader.diagnosis.reproducer import AnswerFiles
from grader.execution.launch.local import LocalSandbox
from grader.execution.script import ScriptExecutor, is_program
from grader.grading import grade_submission
from grader.judge.case_runner import run_case, run_check
from grader.judge.case_suite import CaseSuite
from grader.judge.dependencies import DependencyGraph
from grader.judge.outcomes import ResultByCheckId, create_check_results
from grader.judge.result import CheckResult, Outcome
from grader.judge.verdicts import judge_functions


@dataclass
class AuditReport:
    """The result of one audit task. A task may run in a subprocess, so it has no other output."""

    errors: list[str] = field(default_factory=list)  # Each is printed as a FAULT line.
    seed: int | None = None  # None if the task is not repeated for each seed
    broken_helper_count: int = 0
    search_count: int = 0  # the number of known mistakes and mutants searched for repairs
    mutant_outcomes: list[tuple[Mutant, Outcome]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # Warnings do not fail the audit.

    def record_repair_search(self, subject: str, repair: FalseRepair | None) -> None:
        """Record the search for a false repair of `subject`, and the `repair` that it found."""
        self.search_count += 1
        if repair:
            messages = self.errors if repair.is_certain else self.warnings
            messages.append(f"a repair of {subject} {repair.description}")


class AuditSuite:
    """The audit tasks of one assignment, one per public method. `base_suite` has the seed 0."""

    def __init__(self, paths: AssignmentPaths, base_suite: CaseSuite, seed_count: int) -> None:
        self._paths, self._base_suite, self._assignment = paths, base_suite, base_suite.assignment
        self._solution_files = [paths.solution_file, *paths.alternative_solution_paths]
        self._reference_source = importlib.util.decode_source(paths.solution_file.read_bytes())
        self.reference_tree = ast.parse(self._reference_source)
        self.correct_submissions = {
            file.name: SyntheticSubmission(ast.parse(file.read_bytes()))
            for file in self._solution_files
        }
        self._submission_by_mistake_id: dict[str, SyntheticSubmission] = {}
        self._kit_suite = build_kit_suite(self._assignment, base_suite.data)
        self._kit_results_by_mistake_id: dict[str, ResultByCheckId] = {}
        self._false_repair_finder = FalseRepairFinder(base_suite, seed_count, self.reference_tree)

    def run_seed_independent_audits(self) -> AuditReport:
        """Run the audits that need a runner process or do not depend on the seed."""
        return AuditReport(
            [
                *self._audit_correct_solutions(),
                *self._find_duplicate_mistake_ids(),
                *self._audit_template(),
                *self._find_unrandomized_checks(),
            ]
        )

    def audit_broken_helpers(self) -> AuditReport:
        """Break each graded helper in turn, and verify that its callers lose no points."""
        report, functions = AuditReport(), self._assignment.checks_by_function
        graph = DependencyGraph(self._base_suite, SyntheticSubmission(self.reference_tree))
        for helper in (name for name in functions if name not in self._assignment.supplied_names):
            callers = [
                name
                for name in functions
                if helper in graph.list_helpers(name) and not is_program(name)
            ]
            if callers:
                report.errors += self._audit_broken_helper(helper, callers)
                report.broken_helper_count += 1
        return report

    def audit_seed_shard(self, seed: int, shard_index: int, shard_count: int) -> AuditReport:
        """Judge one shard of the correct solutions and known mistakes on the cases of `seed`."""
        suite = (
            self._base_suite
            if seed == 0
            else CaseSuite(self._assignment, self._base_suite.data, seed)
        )
        suite.generate_all_cases()
        errors = list(self._audit_trivial_answers(suite)) if shard_index == 0 else []
        for name, submission in list(self.correct_submissions.items())[shard_index::shard_count]:
            functions = _list_defined_functions(suite, submission)
            errors += _describe_failed_checks(name, _judge_submission(suite, submission, functions))
        for mistake in self._assignment.mistakes[shard_index::shard_count]:
            errors += self._audit_mistake(suite, mistake)
        return AuditReport(errors, seed)

    def audit_mutants(self, statement_index: int) -> AuditReport:
        """Judge the mutants of the reference's top-level statement at `statement_index`.

        Only the seed 0 is used, because a class is graded with a single seed.
        """
        mutants = filter(
            self._get_mutant_checks, generate_mutants(self._reference_source, statement_index)
        )
        report = AuditReport(
            mutant_outcomes=[(mutant, self._judge_mutant(mutant)) for mutant in mutants]
        )
        for mutant in (mutant for mutant, outcome in report.mutant_outcomes if outcome.is_failure):
            definition = load_mutant(self._load_reference(), mutant.name, mutant.definition_text)
            checks, line_numbers = self._get_mutant_checks(mutant), [mutant.line_number]
            repair = self._false_repair_finder.find_false_repair(definition, checks, line_numbers)
            report.record_repair_search(f"a mutant of {mutant.name}", repair)
        return report

    def search_mistake_repairs(self, function: str) -> AuditReport:
        """Search for a false repair of each known mistake in the top-level name `function`."""
        report, checks = AuditReport(), self._get_direct_checks(function)
        for mistake in self._assignment.mistakes:
            if get_top_level_name(mistake.function) != function:
                continue
            if definition := load_mistake(self._load_reference(), mistake):
                repair = self._false_repair_finder.find_false_repair(definition, checks)
                report.record_repair_search(f"the mistake {mistake.id}", repair)
        return report

    def _load_reference(self) -> ReferenceSolution:
        """Load the reference into a new namespace, because edited code may modify its globals."""
        assert isinstance(self._assignment.reference, ReferenceSolution)
        return ReferenceSolution(self._assignment.reference.code)

    def _audit_correct_solutions(self) -> Iterator[str]:
        """Yield an error for each check that a correct solution fails in a runner or in the kit."""
        checks = self._assignment.checks
        for file in self._solution_files:
            submission = self.correct_submissions[file.name]
            if file == self._paths.solution_file:
                files = self._assignment.reference_files
                functions = list(self._assignment.checks_by_function)
            else:
                # A file in `right/` may define only the functions that differ from the reference.
                files = {file.name: file.read_bytes()}
                functions = _list_defined_functions(self._base_suite, submission)
            result = grade_submission(self._base_suite, LocalSandbox(), file.name, files)
            check_results = {
                check.id: check
                for check in result.checks()
                if checks[check.id].function in functions
            }
            yield from _describe_failed_checks(file.name, check_results)
            kit_results = _judge_submission(
                self._kit_suite, submission, _list_defined_functions(self._kit_suite, submission)
            )
            yield from _describe_failed_checks(f"{file.name}, in the kit,", kit_results)

    def _find_duplicate_mistake_ids(self) -> Iterator[str]:
        for id, count in Counter(mistake.id for mistake in self._assignment.mistakes).items():
            if count > 1:
                yield f"{count} known mistakes are named {id}"

    def _audit_template(self) -> Iterator[str]:
        """Yield an error if the template earns points or does not define a graded name."""
        template = build_template(self._paths)
        if not self._base_suite.rubric.template:
            return
        for result in grade_template_formats(self._base_suite, template):
            if result.automatic_score:
                yield f"the template earns {result.automatic_score:g} points"
            for check in result.checks():
                name = check.function or check.id
                if not check.location and not is_program(name):
                    yield f"the template does not define {name}"

    def _find_unrandomized_checks(self) -> Iterator[str]:
        """Yield an error for each check whose inputs are identical for the seeds 0 and 1."""
        other_suite = CaseSuite(self._assignment, self._base_suite.data, 1)
        for check in self._assignment.checks.values():
            cases = other_suite.get_cases(check)
            should_vary = any(case.has_inputs and not case.script.is_private for case in cases)
            base_keys = [case.script.key for case in self._base_suite.get_cases(check)]
            if should_vary and base_keys == [case.script.key for case in cases]:
                yield f"{check.id} never uses `rng`, so its answers could be memorised"

    def _audit_broken_helper(self, helper: str, callers: list[str]) -> Iterator[str]:
        """Yield an error if a broken `helper` passes its checks, or makes one of `callers` fail."""
        for failure_mode, submission in generate_broken_submissions(self.reference_tree, helper):
            for verdicts in judge_functions(self._base_suite, submission, [helper, *callers]):
                function = verdicts[0].check.function
                has_passed = all(verdict.outcome is Outcome.PASSED for verdict in verdicts)
                if function == helper and has_passed:
                    yield f"where {helper} {failure_mode}, {function} keeps its marks"
                elif function != helper and not has_passed:
                    yield f"where {helper} {failure_mode}, {function} loses marks"

    def _audit_trivial_answers(self, suite: CaseSuite) -> Iterator[str]:
        """Yield an error for each scored check that a constant or identity function passes."""
        submission = SyntheticSubmission(self.reference_tree)
        for check in self._assignment.checks.values():
            if not suite.entry_by_check_id[check.id].points:
                continue
            exception_types = {
                type(error).__name__
                for case in suite.get_cases(check)
                if (error := case.expectation.error)
            }
            for description, executor in generate_trivial_executors(
                suite.get_cases(check)[0].reference, exception_types
            ):
                if _find_first_failure(suite, executor, [check]) is None:
                    yield f"{check.id} is passed by always answering {description}"
            if inspect.isfunction(original := submission.namespace.get(check.function)):
                submission.namespace[check.function] = return_first_argument
                if _find_first_failure(suite, submission, [check]) is None:
                    yield f"{check.id} is passed by a function that only returns its first argument"
                submission.namespace[check.function] = original

    def _audit_mistake(self, suite: CaseSuite, mistake: KnownMistake) -> Iterator[str]:
        """Yield an error unless `mistake` fails in one part only, and is identified by its id.

        The kit's outcomes must also agree with those of `suite`.
        """
        results = self._judge_mistake(suite, mistake)
        failed_ids = {id for id, result in results.items() if result.outcome is not Outcome.PASSED}
        function_names = {mistake.function, get_top_level_name(mistake.function)}
        entries = suite.entry_by_check_id
        direct_failures = [
            result
            for result in results.values()
            if result.id in failed_ids
            and result.function in function_names
            and (entries[result.id].points or entries[result.id].review)
        ]
        if not direct_failures:
            yield f"the mistake {mistake.id} loses no marks"
        elif (matched_id := _get_matched_mistake_id(direct_failures[0])) != mistake.id and (
            not self._has_uninformative_output(suite, mistake, direct_failures[0])
        ):
            yield f"the mistake {mistake.id} is named {matched_id or 'nothing'}"
        part_ids = [
            part.id
            for part in suite.rubric.parts
            if any(entry.id in failed_ids for entry in part.checks)
        ]
        if len(part_ids) > 1:
            yield f"the mistake {mistake.id} costs marks in several parts ({', '.join(part_ids)})"
        if mistake.id not in self._kit_results_by_mistake_id:
            self._kit_results_by_mistake_id[mistake.id] = self._judge_mistake(
                self._kit_suite, mistake
            )
        for id, kit_result in self._kit_results_by_mistake_id[mistake.id].items():
            if id in results and kit_result.outcome not in (results[id].outcome, Outcome.UNDECIDED):
                outcomes = f"{kit_result.outcome} in the kit but {results[id].outcome} in grading"
                yield f"for the mistake {mistake.id}, {id} is {outcomes}"
            kit_matched_id = _get_matched_mistake_id(kit_result)
            if kit_result.function in function_names and kit_matched_id not in (None, mistake.id):
                yield f"in the kit, the mistake {mistake.id} is named {kit_matched_id}"

    def _has_uninformative_output(
        self, suite: CaseSuite, mistake: KnownMistake, result: CheckResult
    ) -> bool:
        """Return whether the outputs of `mistake` are too degenerate for grading to identify it."""
        submission = self._get_mistake_submission(mistake)
        return has_degenerate_outputs(
            suite,
            [
                case_result
                for check in suite.assignment.checks_by_function[result.function]
                for case_result in run_check(suite, submission, check)
            ],
        )

    def _get_mistake_submission(self, mistake: KnownMistake) -> SyntheticSubmission:
        """Return a cached copy of the reference that is patched with `mistake`."""
        if mistake.id not in self._submission_by_mistake_id:
            submission = self._submission_by_mistake_id[mistake.id] = SyntheticSubmission(
                self.reference_tree
            )
            submission.namespace.update(mistake.build_namespace_patch(submission.namespace))
        return self._submission_by_mistake_id[mistake.id]

    def _judge_mistake(self, suite: CaseSuite, mistake: KnownMistake) -> ResultByCheckId:
        """Run the checks of `suite` for each function that `mistake` can affect."""
        dependents = self._find_dependent_functions(get_top_level_name(mistake.function))
        functions = [name for name in dependents if name in suite.assignment.checks_by_function]
        return _judge_submission(suite, self._get_mistake_submission(mistake), functions)

    def _find_dependent_functions(self, name: str) -> list[str]:
        """Return the graded functions whose checks use the top-level `name`, even transitively."""
        list_dependencies = self._assignment.reference.list_dependencies
        return [
            function
            for function, checks in self._assignment.checks_by_function.items()
            if any(
                name == script_name or name in list_dependencies(script_name)
                for script_name in self._collect_script_names(checks)
            )
        ]

    def _collect_script_names(self, checks: Collection[Check]) -> set[str]:
        """Return the top-level names that the scripts of `checks` access."""
        scripts = (case.script for check in checks for case in self._base_suite.get_cases(check))
        return {step.name for script in scripts for step in script.steps if step.target is None}

    def _judge_mutant(self, mutant: Mutant) -> Outcome:
        """Return the outcome of the first case that `mutant` fails, or PASSED if it fails none."""
        try:
            submission = SyntheticSubmission(ast.parse(mutant.module_source))
        except Exception:
            return Outcome.CODE_FAILED
        return (
            _find_first_failure(self._base_suite, submission, self._get_mutant_checks(mutant))
            or Outcome.PASSED
        )

    def _get_mutant_checks(self, mutant: Mutant) -> list[Check]:
        """Return the checks of the mutated definition or, if it has none, those of its callers."""
        return self._get_direct_checks(mutant.name) or [
            check
            for name in self._find_dependent_functions(mutant.name)
            for check in self._assignment.checks_by_function[name]
        ]

    def _get_direct_checks(self, name: str) -> list[Check]:
        """Return the checks of the top-level `name` and of its methods."""
        checks = self._assignment.checks.values()
        return [check for check in checks if get_top_level_name(check.function) == name]


def _list_defined_functions(suite: CaseSuite, submission: SyntheticSubmission) -> list[str]:
    return [
        name
        for name in suite.assignment.checks_by_function
        if get_top_level_name(name) in submission.namespace
    ]


def _judge_submission(
    suite: CaseSuite, submission: SyntheticSubmission, functions: Collection[str]
) -> ResultByCheckId:
    """Run the checks of `functions` on `submission`, and return their results with hints."""
    results: ResultByCheckId = {}
    for verdicts in judge_functions(suite, submission, functions):
        results |= create_check_results(verdicts)
        explain_verdicts(suite, verdicts, results, AnswerFiles())
    for result in results.values():
        explain_review_reason(result)
    return results


def _find_first_failure(
    suite: CaseSuite, executor: ScriptExecutor, checks: list[Check]
) -> Outcome | None:
    """Return the outcome of the first case of `checks` that `executor` fails, if there is one."""
    for check in checks:
        for case in suite.get_cases(check):
            outcome = run_case(
                suite, check, case, lambda script: executor.execute_script(script, 0)
            ).outcome
            if outcome.is_failure:
                return outcome
    return None


def _describe_failed_checks(solution_name: str, results: ResultByCheckId) -> Iterator[str]:
    for id, result in results.items():
        if result.outcome is not Outcome.PASSED:
            reason = f": {result.failure.message}" if result.failure else ""
            yield f"the right solution {solution_name} fails {id}{reason}"


def _get_matched_mistake_id(result: CheckResult) -> str | None:
    return result.hint.mistake_id if result.hint else None
