import os
from pathlib import Path

from grader.execution.runner.access_filter import ALLOWED_MODULES_VARIABLE, AccessFilter
from grader.execution.runner.serve import serve_requests

if ALLOWED_MODULES_VARIABLE in os.environ:
    AccessFilter(Path.cwd(), os.environ[ALLOWED_MODULES_VARIABLE].split()).install_hooks()
serve_requests()
