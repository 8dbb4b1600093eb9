"""Generates an assignment's cases from a seed, and caches them for use on every submission."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from grader.assignment.checks import Check, as_handed_in
from grader.assignment.data import Data
from grader.assignment.model import Assignment, get_top_level_name
from grader.assignment.rubric import Tolerance
from grader.execution.proxy.workload import Workload
from grader.execution.restrictions.rules import CodeRestrictions
from grader.execution.script import Script, is_program
from grader.execution.signatures import get_signature
from grader.judge.cases import Case, generate_cases
from grader.judge.reference_programs import ProgramReference

_PUBLIC_SEED = "public"


class CaseSuite:
    """The cases of every check of an assignment, generated on first use.

    If `seed` is None, as in a student's kit, the suite contains only the public cases.
    """

    def __init__(
        self, assignment: Assignment, data: Data, seed: int | None, fresh_draw_count: int = 2
    ) -> None:
        self._fresh_draw_count = fresh_draw_count
        self.assignment, self.data, self.seed = assignment, data, seed
        self.rubric = assignment.rubric
        self.entry_by_check_id = self.rubric.entry_by_check_id
        self.public_data = data.select_files(self.rubric.data.files)
        self._program_reference = ProgramReference(
            assignment, self.public_data, self._iter_program_scripts
        )
        self._cases_by_check_id: dict[str, list[Case]] = {}
        self._fresh_cases_by_check_id: dict[str, list[Case]] = {}

    @property
    def is_precheck(self) -> bool:
        return self.seed is None

    def get_cases(self, check: Check) -> list[Case]:
        if check.id not in self._cases_by_check_id:
            try:
                self._cases_by_check_id[check.id] = self._build_cases(check)
            except Exception as error:
                error.add_note(f"That is in the check {check.id}.")
                if "data" in get_signature(check.inputs).parameters:
                    error.add_note(
                        f"Is a data file damaged? The data files are: {', '.join(self.data.files)}"
                    )
                raise
        return self._cases_by_check_id[check.id]

    def get_fresh_cases(self, check: Check) -> list[Case]:
        """Return additional cases of `check` that affect no score, but that a repair must pass."""
        if check.id not in self._fresh_cases_by_check_id and not is_program(check.function):
            scored_scripts = {case.script.encoded_bytes for case in self.get_cases(check)}
            seeds = [f"{self.seed}/fresh/{index}" for index in range(self._fresh_draw_count)]
            try:
                cases = self._generate_distinct_cases(check, self.public_data, seeds)
            except Exception:  # The check requires held-out data.
                cases = []
            self._fresh_cases_by_check_id[check.id] = [
                case for case in cases if case.script.encoded_bytes not in scored_scripts
            ]
        return self._fresh_cases_by_check_id.get(check.id, [])

    def generate_all_cases(self) -> None:
        """Generate every case now, so that an error in a check is raised before grading starts."""
        for check in self.assignment.checks.values():
            self.get_cases(check)

    def compute_expected_results(self) -> None:
        """Compute and cache the expected result of every case.

        Call this before decoding any student's answer: a table is decoded with its labels only if
        pandas has already been imported.
        """
        for check in self.assignment.checks.values():
            for case in self.get_cases(check):
                with contextlib.suppress(LookupError):  # A kit records only the results it needs.
                    case.expectation  # noqa: B018

    @cached_property
    def requested_names(self) -> list[str]:
        """Return every top-level name that a check or a case looks up in a submission."""
        scripts = (
            case_or_probe.script
            for check in self.assignment.checks.values()
            for case in self.get_cases(check)
            for case_or_probe in (case, *case.helper_probes)
        )
        steps = (step for script in scripts for step in script.steps)
        step_names = [step.name for step in steps if step.target is None and step.name]
        checked_names = map(get_top_level_name, self.assignment.checks_by_function)
        return list(dict.fromkeys([*checked_names, *step_names]))

    @cached_property
    def required_names(self) -> list[str]:
        """Return the top-level names that students must define."""
        names = dict.fromkeys(map(get_top_level_name, self.assignment.checks_by_function))
        return [name for name in names if name not in self.assignment.supplied_names]

    def build_workload(self, files: Mapping[str, bytes]) -> Workload:
        method_rules = (entry.method for entry in self.entry_by_check_id.values() if entry.method)
        provided_names = [
            check.function
            for check in self.assignment.checks.values()
            if self.entry_by_check_id[check.id].review
        ]
        return Workload(
            files,
            self.public_data.files,
            self.requested_names,
            self.rubric.files,
            self.rubric.packages,
            sorted({file for rules in method_rules for file in rules.forbid_files}),
            provided_names=provided_names,
        )

    def get_tolerance(self, check: Check) -> Tolerance:
        return self.entry_by_check_id[check.id].tolerance or self.rubric.tolerance

    def get_call_timeout(self, check: Check) -> float:
        return self.entry_by_check_id[check.id].seconds or self.rubric.limits.call_seconds

    def _iter_program_scripts(self) -> Iterator[Script]:
        for check in self.assignment.checks.values():
            if is_program(check.function) and check.rule is not as_handed_in:
                yield from (case.script for case in self.get_cases(check))

    def _build_cases(self, check: Check) -> list[Case]:
        """Return the scored cases of `check`, marked private if they depend on held-out data.

        A dependency is detected if generation from the public data fails or gives other scripts.
        """
        may_read_held_out = (
            not self.entry_by_check_id[check.id].public and self.rubric.data.held_out
        )
        try:
            cases = self._generate_scored_cases(check, self.public_data)
        except Exception:
            if not may_read_held_out:
                raise
            cases = self._generate_scored_cases(check, self.data)
        else:
            if not may_read_held_out or "data" not in get_signature(check.inputs).parameters:
                return cases
            public_data_scripts = [case.script.encoded_bytes for case in cases]
            cases = self._generate_scored_cases(check, self.data)
            if [case.script.encoded_bytes for case in cases] == public_data_scripts:
                return cases
        return [replace(case, script=replace(case.script, is_private=True)) for case in cases]

    def _generate_scored_cases(self, check: Check, data: Data) -> list[Case]:
        # A public check also gets cases from the secret seed, so that hard-coded answers fail.
        seeds = [_PUBLIC_SEED] if self.entry_by_check_id[check.id].public else []
        if not self.is_precheck:
            seeds.append(str(self.seed))
        return [
            case
            for case in self._generate_distinct_cases(check, data, seeds)
            if not case.is_fresh_only
        ]

    def _generate_distinct_cases(self, check: Check, data: Data, seeds: list[str]) -> list[Case]:
        reference = (
            self._program_reference if is_program(check.function) else self.assignment.reference
        )
        case_by_key: dict[object, Case] = {}
        method_rules = self.entry_by_check_id[check.id].method
        for seed in seeds:
            for case in generate_cases(check, reference, create_rng(seed, check.id), data):
                if method_rules and not case.script.restrictions:
                    case.script = replace(
                        case.script, restrictions=CodeRestrictions(**method_rules.model_dump())
                    )
                case_by_key.setdefault(
                    case if case.script.callables else case.script.encoded_bytes, case
                )
        if not case_by_key:
            raise ValueError(f"the check {check.id} yields no cases")
        return list(case_by_key.values())


def create_rng(seed: str = _PUBLIC_SEED, purpose: str = "") -> np.random.Generator:
    """Return a random generator that is seeded with the SHA-256 of `seed` and `purpose`.

    Hashing prevents students from deriving `seed`, or other checks' inputs, from visible inputs.
    """
    return np.random.default_rng(
        int.from_bytes(hashlib.sha256(f"{seed}/{purpose}".encode()).digest())
    )
