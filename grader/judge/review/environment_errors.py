"""Classifies errors that the same code may not raise with other packages or versions."""

import math
import re
import sys
from collections.abc import Collection, Mapping

import numpy as np

from grader.execution.protocol import ExecutionError
from grader.execution.runner.versions import format_release, parse_release
from grader.judge.result import ReviewReason
from grader.judge.review.kinds import ReviewKind

_LATEST_KNOWN_NUMPY_RELEASE = (2, 6)
# Public names that exist in only some NumPy releases from 1.23 to 2.6. Any other missing name is
# treated as a typo.
_CHANGED_NUMPY_NAMES = """
    ALLOW_THREADS AxisError BUFSIZE CLIP ComplexWarning DataSource Inf Infinity MAXDIMS NAN NINF NZERO
    NaN PINF PZERO RAISE RankWarning TooHardError VisibleDeprecationWarning WRAP acos acosh alltrue
    asfarray asin asinh astype atan atan2 atanh bitwise_count bitwise_invert bitwise_left_shift
    bitwise_right_shift bool bool8 byte_bounds bytes0 cast cfloat chararray clongfloat compat complex
    complex_ concat core cumproduct cumulative_prod cumulative_sum deprecate disp dtypes exceptions
    fastCopyAndTranspose find_common_type float float_ format_parser in1d infty int int0 isdtype
    issctype issubclass_ issubsctype long longcomplex longfloat lookfor mat math matrix_transpose
    matrixlib matvec maximum_sctype minmax msort nbytes obj2sctype object object0 os permute_dims pow
    product recfromcsv recfromtxt round_ row_stack safe_eval sctype2char sctypes set_string_function
    show_runtime singlecomplex sometrue source str str0 string_ strings sys top_k trapezoid trapz
    typing uint0 ulong unicode unicode_ unique_all unique_counts unique_inverse unique_values unstack
    vecdot vecmat version void0 warnings who asscalar alen
"""
_CHANGED_NAMES_BY_MODULE = {
    "numpy": _CHANGED_NUMPY_NAMES,
    "numpy.linalg": "cross diagonal linalg matmul matrix_norm matrix_transpose outer svdvals "
    "tensordot trace vecdot vector_norm",
    "numpy.random": "get_bit_generator set_bit_generator",
}
# Keyword parameters that exist in only some releases of a NumPy function, or of the SciPy function
# with the same name.
_CHANGED_KEYWORDS = """
    assume_a cond copy correction debug descending device eigvals fix_imports interpolation max mean
    min newshape normed rcond rtol shape sorted stable style sym_pos turbo upper weights
"""
_CHANGED_METHOD_PATTERN = re.compile(
    r"'numpy\.\w+' object has no attribute '(device|itemset|mT|newbyteorder|ptp|tostring)'"
    r"|'(?:DataFrame|Series)' object has no attribute '(append|applymap|iteritems|mad|map|first|last)'"
    r"|'\w+_(?:matrix|array)' object has no attribute '(A|H|asfptype|getcol|getrow|getnnz)'"
)
_REMOVED_NAME_PATTERN = re.compile(r"`([\w.]+)` was removed (?:in|from) the (?:NumPy|ndarray)")
_MISSING_ATTRIBUTE_PATTERN = re.compile(
    r"[Mm]odule '(?P<module>[\w.]+)' has no attribute '(?P<name>\w+)'"
    r"|cannot import name '(?P<imported>\w+)' from '(?P<source>[\w.]+)'"
)
_UNEXPECTED_KEYWORD_PATTERN = re.compile(
    r"(\w+)(?:\.__init__)?\(\) got an unexpected keyword argument '(\w+)'"
)
_SCALAR_CONVERSION_PATTERN = re.compile(
    r"(?:only 0-dimensional arrays can be[\w ]+|setting an array element with a sequence\.)"
    r"(?: \(the array has the shape \(([\d, ]{1,200})\)\))?"
)
# Maps the prefix of a version-specific error message to the version that the submission requires.
_REQUIREMENT_BY_MESSAGE_PATTERN = {
    r"Unable to avoid copy while creating": "numpy 1",
    r"Python integer -?\d+ out of bounds for": "an earlier numpy, which lets small integers overflow",
    r"Both input arrays must be .* [23] and [23] dim": "a numpy before 2.5, whose `cross` takes 2-vectors",
    r"Calling np\.sum\(generator\)": "a numpy before 2.5, whose `sum` takes a generator",
    r"data type 'a\d*' not understood|dtype must not be None": "a numpy before 2.5",
    r"Population must be a sequence": "a Python before 3.11, which samples from a set",
}
_EIGENVALUE_CALL_PATTERN = re.compile(rb"\beig(vals)?\b")
_COMPLEX_TYPE_ERROR_PATTERN = re.compile(r"complex|real numbers|not supported for the input types")
# Each pair is the Python release that added a feature, and the error message on earlier releases.
_NEWER_FEATURE_PATTERNS = (
    (
        (3, 13),
        r"name 'PythonFinalizationError'|^(str\.replace|batched)\(\) takes (no keyword|at most)",
    ),
    ((3, 13), r"Path'.* attribute '(full_match|from_uri|parser)'"),
    ((3, 14), r"Path' object has no attribute '(copy|copy_into|info|move|move_into)'"),
    (
        (3, 14),
        r"^type object .* attribute '(from_number|strptime)'|^(map|reduce)\(\) takes no keyword",
    ),
    ((3, 15), r"name '(frozendict|sentinel|ImportCycleError)' is not|attribute 'take_bytes'"),
    ((3, 15), r"^(iterable|dict) unpacking cannot be used in (dict )?comprehension"),
    ((3, 14), r"^multiple exception types must be parenthesized$"),
)
# Each pair is the Python release that added a syntax, and a source line that uses the syntax.
_NEWER_SYNTAX_PATTERNS = (
    ((3, 13), r"^(?:def|class|type) +\w+\[[^\]]*="),
    ((3, 14), r"""(?<![\w'"\\%])(?:t|rt|tr)["']"""),
    ((3, 15), r"^lazy +(?:import|from) |^case .*\+\d"),
)
# Modules that need a socket or /dev/shm. An error in a pool's task does not match, because another
# module re-raises it.
_UNSUPPORTED_MODULE_PATTERN = re.compile(r"multiprocessing\.(connection|managers|shared_memory)")
_SANDBOX_DENIAL_PREFIXES = (
    "[Errno 13] Permission denied: '/",  # The `restricted` sandbox denies even /tmp.
    "max_tasks_per_child is incompatible with the 'fork'",
)
# The error that matplotlib raises if `text.usetex` is set and LaTeX is not installed.
_MISSING_LATEX_PATTERN = re.compile(r"because \w+ could not be found")


def classify_environment_error(
    error: ExecutionError,
    versions: Mapping[str, str],
    submission_names: Collection[str],
    submission_source: bytes,
) -> ReviewReason | None:
    """Return a review reason if `error` may be specific to the sandbox or to `versions`.

    `submission_names` contains the names of the submission's modules, functions and classes, and
    `submission_source` is the concatenation of its source files.
    """
    message = error.message
    if release := _find_required_python(error, _get_release(versions, "python")):
        return ReviewReason.from_kind(ReviewKind.NEWER_PYTHON, version=format_release(release))
    if _UNSUPPORTED_MODULE_PATTERN.fullmatch(error.module) and {"OSError", "EOFError"} & set(
        error.base_class_names
    ):
        return ReviewReason.from_kind(ReviewKind.UNSUPPORTED_MODULE, module=error.module)
    if error.exception_type == "UnicodeDecodeError" and message.startswith("'utf-8'"):
        return ReviewReason.from_kind(ReviewKind.SYSTEM_ENCODING)
    if message.startswith(_SANDBOX_DENIAL_PREFIXES):
        return ReviewReason.from_kind(ReviewKind.DENIED_BY_SANDBOX, message[:200])
    if ("OSError" in error.base_class_names and not error.limit) or _MISSING_LATEX_PATTERN.search(
        message
    ):
        location = f" at {error.frames[-1]}" if error.frames else ""
        return ReviewReason.from_kind(
            ReviewKind.LOCAL_RESOURCE, f"{error.exception_type}{location}: {message[:200]}"
        )
    if (
        re.match(r"No module named 'google(\.colab)?'", message)
        and b"google.colab" in submission_source
    ):
        return ReviewReason.from_kind(ReviewKind.COLAB_ONLY)
    if (
        "TypeError" in error.base_class_names
        and _get_release(versions, "numpy") >= (2, 5)
        and _COMPLEX_TYPE_ERROR_PATTERN.search(message)
        and _EIGENVALUE_CALL_PATTERN.search(submission_source)
    ):
        return ReviewReason.from_kind(
            ReviewKind.CHANGED_BEHAVIOR,
            version="a numpy before 2.5, whose `eig` and `eigvals` can be real",
        )
    for pattern, requirement in _REQUIREMENT_BY_MESSAGE_PATTERN.items():
        if re.match(pattern, message):
            return ReviewReason.from_kind(ReviewKind.CHANGED_BEHAVIOR, version=requirement)
    if module_match := re.match(r"No module named '(\w+)([\w.]*)'", message):
        package, submodule_suffix = module_match.groups()
        if package in sys.stdlib_module_names:
            return _create_changed_api_reason("Python", package + submodule_suffix)
        if submodule_suffix:
            return _create_changed_api_reason(package, package + submodule_suffix)
        return ReviewReason.from_kind(ReviewKind.MISSING_PACKAGE, package=package)
    if removal_match := _REMOVED_NAME_PATTERN.match(message):
        return _create_changed_api_reason("numpy", removal_match[1].replace("np.", "numpy.", 1))
    if attribute_match := _MISSING_ATTRIBUTE_PATTERN.match(message):
        module = attribute_match["module"] or attribute_match["source"]
        name = attribute_match["name"] or attribute_match["imported"]
        is_typo = (
            module in _CHANGED_NAMES_BY_MODULE
            and _get_release(versions, "numpy") <= _LATEST_KNOWN_NUMPY_RELEASE
            and name not in _CHANGED_NAMES_BY_MODULE[module].split()
        )
        if not is_typo and module.rpartition(".")[2] not in submission_names:
            library = module.partition(".")[0]
            return _create_changed_api_reason(
                "Python" if library in sys.stdlib_module_names else library, f"{module}.{name}"
            )
    elif method_match := _CHANGED_METHOD_PATTERN.match(message):
        return _create_changed_api_reason(
            "a library", f".{method_match[method_match.lastindex or 0]}"
        )
    elif (call_match := _UNEXPECTED_KEYWORD_PATTERN.search(message)) and (
        call_match[1] not in submission_names
    ):
        function, keyword = call_match.groups()
        is_numpy_function = any(
            function.lstrip("_") in vars(numpy_module) for numpy_module in (np, np.linalg)
        )
        if not is_numpy_function or keyword in _CHANGED_KEYWORDS.split():
            return _create_changed_api_reason("a library", f"{function}({keyword}=...)")
    elif conversion_match := _SCALAR_CONVERSION_PATTERN.fullmatch(message):
        if math.prod(map(int, re.findall(r"\d+", conversion_match[1] or ""))) == 1:
            return ReviewReason.from_kind(
                ReviewKind.CHANGED_BEHAVIOR,
                version="a numpy before 2.4, which takes an array of one entry as a number",
            )
    elif "ImportError" in error.base_class_names:  # For example, `tqdm.notebook` needs ipywidgets.
        library = error.module.partition(".")[0]
        is_library = library.isidentifier() and not library.startswith(("_", "submitted_"))
        if is_library and library not in submission_names:
            return ReviewReason.from_kind(
                ReviewKind.MISSING_INDIRECT_PACKAGE, message[:200], library=library[:60]
            )
    elif re.match(r"File `.*` not found", message):
        return ReviewReason.from_kind(ReviewKind.MISSING_RUN_FILE)
    return None


def _find_required_python(
    error: ExecutionError, current_release: tuple[int, ...]
) -> tuple[int, int] | None:
    """Return the Python release after `current_release` that would avoid `error`, if any."""
    source_line = (
        error.frames[-1].source if error.frames and "SyntaxError" in error.base_class_names else ""
    )
    for patterns, text in (
        (_NEWER_FEATURE_PATTERNS, error.message),
        (_NEWER_SYNTAX_PATTERNS, source_line),
    ):
        for release, pattern in patterns:
            if current_release < release and re.search(pattern, text):
                return release
    return None


def find_changed_numpy_name(name: str) -> ReviewReason | None:
    """Return a review reason if `from numpy import *` defines `name` in only some releases."""
    return (
        _create_changed_api_reason("numpy", f"numpy.{name}")
        if name in _CHANGED_NUMPY_NAMES.split()
        else None
    )


def _create_changed_api_reason(library: str, name: str) -> ReviewReason:
    return ReviewReason.from_kind(ReviewKind.CHANGED_API, library=library[:60], name=name[:80])


def _get_release(versions: Mapping[str, str], package: str) -> tuple[int, ...]:
    return parse_release(versions.get(package, ""))
