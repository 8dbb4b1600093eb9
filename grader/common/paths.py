"""Paths of the installed package and its bundled assignments."""

from pathlib import Path

PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]

# Bundled assignments are inside the package in a wheel, and in its parent directory in a checkout.
BUNDLED_DIRECTORY = (
    PACKAGE_DIRECTORY / "bundled"
    if (PACKAGE_DIRECTORY / "bundled").is_dir()
    else PACKAGE_DIRECTORY.parent
)
BUNDLED_SECRET_PATHS = [BUNDLED_DIRECTORY / "reference", BUNDLED_DIRECTORY / "rubrics"]
