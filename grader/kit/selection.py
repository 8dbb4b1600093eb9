"""Resolves a student's arguments, such as `ridge` or `p2.py`, to a path and check ids."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from grader.assignment.model import get_top_level_name
from grader.common.errors import UserError
from grader.common.sources import is_source_file
from grader.kit.folder import Kit, find_kit


class NoPublicChecksError(UserError):
    """The requested functions or parts are in the handout, but have no public checks."""


@dataclass(frozen=True)
class PrecheckRequest:
    kit: Kit
    path: Path | None  # None selects `kit.root`.
    check_ids: list[str] | None  # None selects every public check.


def parse_precheck_request(
    targets: Sequence[str | Path], part_id: str | None = None, kit_root: Path | None = None
) -> PrecheckRequest:
    """Resolve each of `targets` as a function, part, check, file or directory, in that order."""
    existing_paths = [Path(target) for target in targets if Path(target).exists()]
    kit = Kit.from_directory(kit_root) if kit_root else find_kit(next(iter(existing_paths), Path()))
    check_ids_by_part = {
        part.id: [entry.id for entry in part.checks if entry.public]
        for part in kit.manifest.rubric.parts
    }
    check_ids_by_name = check_ids_by_part | _group_check_ids_by_name(kit)
    paths = [
        path
        for path in existing_paths
        if str(path) not in check_ids_by_name or is_source_file(path.name)
    ]
    if len(paths) > 1:
        raise UserError(
            f"You named {len(paths)} paths: {', '.join(map(str, paths))}. "
            "Name one file or directory at a time, or none to check all your work."
        )
    names = [str(target) for target in targets if Path(target) not in paths]
    if not names and not part_id:
        # A module of the handout selects only the checks of the names that it must define.
        names = [path.name for path in paths if path.name in check_ids_by_name and path.is_file()]
    if part_id:
        names, check_ids_by_name = [*names, part_id], check_ids_by_name | check_ids_by_part
    for name in names:
        if name not in check_ids_by_name:
            raise UserError(_format_unknown_name_error(name, check_ids_by_name, check_ids_by_part))
    check_ids = list(
        dict.fromkeys(check_id for name in names for check_id in check_ids_by_name[name])
    )
    if names and not check_ids:
        raise NoPublicChecksError(
            f"No public check is about {' or '.join(names)}. Grading has its own."
        )
    return PrecheckRequest(kit, next(iter(paths), None), check_ids or None)


def _group_check_ids_by_name(kit: Kit) -> dict[str, list[str]]:
    """Map each check id, function, class and module of `kit` to the ids of its public checks."""
    names_by_module, checks = kit.manifest.names_by_module, kit.manifest.checks
    check_ids_by_name: dict[str, list[str]] = {
        name: [] for names in names_by_module.values() for name in names
    }
    for check in checks:
        modules = (
            module
            for module, names in names_by_module.items()
            if get_top_level_name(check.function) in names
        )
        for name in (check.function, get_top_level_name(check.function), *modules):
            check_ids_by_name.setdefault(name, []).append(check.id)
    part_ids = {part.id for part in kit.manifest.rubric.parts}
    return {
        check.id: [check.id] for check in checks if check.id not in part_ids
    } | check_ids_by_name


def _format_unknown_name_error(
    unknown_name: str,
    check_ids_by_name: dict[str, list[str]],
    check_ids_by_part: dict[str, list[str]],
) -> str:
    """Return the error message for `unknown_name`, suggesting only names with public checks."""
    if Path(unknown_name).suffix in (".py", ".ipynb", ".zip") or len(Path(unknown_name).parts) > 1:
        return f"{unknown_name} does not exist."
    matches = difflib.get_close_matches(
        unknown_name,
        [name for name, check_ids in check_ids_by_name.items() if check_ids],
        n=1,
        cutoff=0.55,
    )
    suggestion = f" Did you mean {matches[0]}?" if matches else ""
    part_list = ", ".join(part_id for part_id, check_ids in check_ids_by_part.items() if check_ids)
    return (
        f"There is no file, function or part named {unknown_name!r}.{suggestion} "
        f"The parts are: {part_list}"
    )
