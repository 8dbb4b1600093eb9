"""Groups the students who made the same mistake, for the class page and for marking by mistake."""

import difflib
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from markupsafe import Markup

from grader.judge.result import CheckResult, FaultDiagnosis, Outcome
from grader.reports.failure_groups import FailureGroup, group_failures
from grader.reports.html import render_code_spans, render_markdown

_TOKEN_PATTERN = re.compile(r"[\w.]+|[<>=!*/+-]=|\*\*|//|\S")
_MAX_EXCERPT_LENGTH = 50


@dataclass(frozen=True)
class ObservedMistake:
    """A description of a failure. Students whose failures have an equal one form a group."""

    function: str
    kind: Literal["named", "check", "repair", "seen", "crash", "unwritten", "alike", "other"]
    key: str
    text: str = field(compare=False)

    @property
    def html(self) -> Markup:
        """Render `text` as Markdown if the author wrote it, and otherwise as untrusted text."""
        return (
            render_markdown(self.text)
            if self.kind in ("named", "check")
            else render_code_spans(self.text)
        )


class ClassifiedFailure(NamedTuple):
    """The failed checks of one submission that are attributed to a single mistake."""

    mistakes: list[ObservedMistake]  # alternative descriptions, from most to least specific
    check_ids: list[str]
    points: float


def classify_failures(checks: Iterable[CheckResult]) -> Iterator[ClassifiedFailure]:
    """Yield one failure per function, or one per check if the failures have no inputs."""
    for group in group_failures(checks):
        if group.failure.inputs or group.checks[0].outcome is Outcome.CODE_FAILED:
            check_ids = [check.id for check in group.checks]
            yield ClassifiedFailure(list(_iter_observed_mistakes(group)), check_ids, group.points)
            continue
        for check in group.checks:  # Each check is a separate question or code restriction.
            mistake = ObservedMistake(group.function, "check", check.id, f"Fails “{check.title}”")
            yield ClassifiedFailure([mistake], [check.id], check.points)


def group_failures_by_mistake[Owner: Hashable](
    failures_by_owner: Mapping[Owner, Sequence[ClassifiedFailure]],
) -> dict[ObservedMistake, list[tuple[Owner, ClassifiedFailure]]]:
    """Group each failure under its most specific shared description, largest group first."""
    counts = Counter(
        mistake
        for failures in failures_by_owner.values()
        for failure in failures
        for mistake in failure.mistakes
    )
    groups: dict[ObservedMistake, list[tuple[Owner, ClassifiedFailure]]] = {}
    for owner, failures in failures_by_owner.items():
        for failure in failures:
            mistake = next(
                (mistake for mistake in failure.mistakes if counts[mistake] > 1),
                failure.mistakes[-1],
            )
            groups.setdefault(mistake, []).append((owner, failure))
    sorted_mistakes = sorted(
        groups,
        key=lambda mistake: (
            -len(groups[mistake]),
            mistake.kind == "other",
            mistake.function,
            mistake.text,
        ),
    )
    return {mistake: groups[mistake] for mistake in sorted_mistakes}


def _iter_observed_mistakes(group: FailureGroup) -> Iterator[ObservedMistake]:
    """Yield each description of `group`, from most to least specific."""
    function, diagnosis, hint = group.function, group.diagnosis, group.hint
    if hint and hint.mistake_id:
        yield ObservedMistake(function, "named", hint.mistake_id, hint.text)
        return
    if group.is_unimplemented:
        yield ObservedMistake(function, "unwritten", "", "Not written")
        return
    if diagnosis and diagnosis.repair_diff:
        text = _describe_repair(diagnosis)
        yield ObservedMistake(function, "repair", text, text)
    if group.checks[0].outcome is Outcome.CODE_FAILED:
        message = "It did not load" if group.has_load_error else group.failure.message
        text = re.split(r":|\.(?: |$)", message)[0]
        text = f"It stops with `{text}`." if text.isidentifier() else f"{text}."
        yield ObservedMistake(function, "crash", text, text)
        return
    if diagnosis and diagnosis.basis == "observation":
        yield ObservedMistake(function, "seen", diagnosis.text, diagnosis.text)
    if hint:
        yield ObservedMistake(function, "named", hint.text, hint.text)
        return
    if signature := group.checks[0].signature:
        text = f"The same wrong answers. {group.failure.message}"
        yield ObservedMistake(function, "alike", signature, text)
    yield ObservedMistake(function, "other", "", "A wrong answer that is not like another's")


def _describe_repair(diagnosis: FaultDiagnosis) -> str:
    """Describe only the tokens that the repair changes, ignoring other names and whitespace."""
    old_tokens, new_tokens = (
        [
            token
            for line in diagnosis.repair_diff
            if line[0] == prefix
            for token in _TOKEN_PATTERN.findall(line[1:])
        ]
        for prefix in "-+"
    )
    changes = []
    for tag, i1, i2, j1, j2 in difflib.SequenceMatcher(
        None, old_tokens, new_tokens, False
    ).get_opcodes():
        removed, added = _format_tokens(old_tokens[i1:i2]), _format_tokens(new_tokens[j1:j2])
        if tag != "equal" and (removed + added).strip("() "):
            text_by_tag = {
                "replace": f"`{removed}` becomes `{added}`",
                "delete": f"`{removed}` goes",
            }
            changes.append(text_by_tag.get(tag, f"`{added}` is added"))
    return (
        f"{diagnosis.text} In the repair, {', and '.join(changes[:2])}."
        if changes
        else diagnosis.text
    )


def _format_tokens(tokens: Sequence[str]) -> str:
    """Join `tokens` with conventional spacing, adding an ellipsis if a parenthesis is unclosed."""
    text = re.sub(r" (?=[(),\]])|(?<=[(\[]) ", "", " ".join(tokens))[:_MAX_EXCERPT_LENGTH]
    is_unclosed = text.count("(") > text.count(")") and text != "("
    return f"{text}…" if is_unclosed else text
