"""A pytest plugin that collects the public checks when `pytest` runs in a kit's subdirectory.

pytest applies `testpaths` only in the root directory. The kit's `pytest.ini` loads this plugin.
"""

from typing import Any


def pytest_configure(config: Any) -> None:
    is_in_subdirectory = config.invocation_params.dir != config.rootpath
    if is_in_subdirectory and not config.getoption("file_or_dir"):
        config.args += [str(config.rootpath / name) for name in config.getini("testpaths")]
