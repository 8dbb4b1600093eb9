"""Creates expensive directories once for all of pytest's workers."""

import os

from filelock import FileLock


def ensure_shared_directory(tmp_path_factory, name, populate):
    """Return the directory `name`. The first worker calls `populate` on it, while the others wait."""
    base = tmp_path_factory.getbasetemp()
    directory = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    with FileLock(f"{directory}.lock"):
        if not directory.exists():
            populate(directory)
    return directory
