"""Finds the required files that a submission lacks."""

from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath


def find_missing_deliverables(paths: Collection[str], patterns: Sequence[str]) -> list[str]:
    """Return the glob `patterns` that no file in `paths` satisfies.

    Matching ignores case and accepts a file in another directory. Each file is matched only once.
    """
    unmatched_paths, missing_patterns = {path.lower() for path in paths}, list(patterns)
    # Match longer path suffixes first, so that a less specific match cannot consume their files.
    max_depth = max((pattern.count("/") + 1 for pattern in patterns), default=0)
    for depth in range(max_depth, 0, -1):
        for pattern in list(missing_patterns):
            components = PurePosixPath(pattern.lower()).parts
            if len(components) < depth:
                continue
            suffix_pattern = "/".join(components[-depth:])
            matching_paths = (
                path
                for path in sorted(unmatched_paths)
                if fnmatchcase(_get_trailing_path(path, depth), suffix_pattern)
            )
            if matched_path := next(matching_paths, None):
                unmatched_paths.remove(matched_path)
                missing_patterns.remove(pattern)
    return missing_patterns


def _get_trailing_path(path: str, depth: int) -> str:
    return "/".join(path.split("/")[-depth:])
