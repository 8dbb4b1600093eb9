"""Reads, compares and formats the Python and package versions installed in a runner."""

import functools
import importlib.metadata
import platform
import re
from collections.abc import Iterable, Mapping, Sequence

# The packages available to every student, in addition to the rubric's `packages`.
DEFAULT_PACKAGES = ("numpy", "scipy", "matplotlib")


def get_installed_versions(packages: tuple[str, ...]) -> dict[str, str]:
    """Return the versions of Python and of the installed DEFAULT_PACKAGES and `packages`."""
    return {"python": platform.python_version()} | {
        package: version
        for package in (*DEFAULT_PACKAGES, *packages)
        if (version := get_package_version(package))
    }


@functools.cache
def get_package_version(package: str) -> str:
    """Return the version of `package`, or "" if it is not installed.

    The fork server fills the cache before forking, because the lookup takes longer than grading a
    small submission.
    """
    return next(
        (distribution.version for distribution in importlib.metadata.distributions(name=package)),
        "",
    )


def parse_release(version: str) -> tuple[int, ...]:
    """Return the major and minor numbers of `version`, which may be untrusted text."""
    return tuple(map(int, re.findall(r"[0-9]{1,4}", version[:100])[:2]))


def format_release(release: Sequence[int]) -> str:
    return ".".join(map(str, release[:2]))


def find_differing_versions(first: Mapping[str, str], second: Mapping[str, str]) -> list[str]:
    """Return the names in both `first` and `second` whose major or minor versions differ."""
    releases = ((name, parse_release(second.get(name, ""))) for name in first)
    return [name for name, release in releases if release not in ((), parse_release(first[name]))]


def format_versions(versions: Mapping[str, str], names: Iterable[str]) -> str:
    """Format the `versions` of `names` as text such as "python 3.12 and numpy 2.1"."""
    return " and ".join(f"{name} {format_release(parse_release(versions[name]))}" for name in names)
