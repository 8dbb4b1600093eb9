"""Tests that `grader batch` passes or holds code which is correct in the student's environment."""

from typing import NamedTuple

import pytest

from grader.authoring.starter import write_starter_assignment
from grader.judge.review.kinds import ReviewKind
from tests.support.factories import (
    CORRECT_MSE_SOURCE,
    SUMMED_MSE_SOURCE,
    build_notebook,
    replace_in_file,
    write_tree,
)
from tests.support.processes import create_venv, run_batch, run_grader_in_process
from tests.support.results import get_review_kind, read_result
from tests.support.starter_paths import CHECKS_PATH, HANDOUT_PATH, REFERENCE_PATH, RUBRIC_PATH

pytestmark = pytest.mark.extended

FIRST_DRAW = "0.3745401188473625"  # np.random.rand() after np.random.seed(42)
DRAW_SOURCE = f"first_draw = {FIRST_DRAW}\n"
# Both answers are correct if the global `POWER` is 2.
POWER_SOURCE = CORRECT_MSE_SOURCE.replace("** 2", "** POWER") + DRAW_SOURCE
COLAB_MARKER = "# Commented out IPython magic to ensure Python compatibility.\n"
MSE_WITH_HELPER_SOURCE = "def square(r): return r ** 2\n" + CORRECT_MSE_SOURCE.replace(
    "(X @ theta - y) ** 2", "square(X @ theta - y)"
)
# The second iteration exceeds the statement timeout of 3 seconds.
SLOW_LOOP_FORMAT = "import time\nfor index in range(2):\n    time.sleep(2)\n    {}"
STUB_SOURCE = (
    "def mean_squared_error(theta, X, y):\n    raise NotImplementedError\nfirst_draw = None\n"
)


class HeldCase(NamedTuple):
    files: dict[str, str | bytes]
    part_id: str
    expected_kind: ReviewKind
    expected_package: str | None = None


def build_notebook_files(*cells):
    return {"a.ipynb": build_notebook(*cells)}


def build_power_source(exponent):
    """Return POWER_SOURCE with the expression `exponent` instead of the global `POWER`."""
    return POWER_SOURCE.replace("POWER", exponent)


FULL_SCORE_CASES = {
    "configured_class": build_notebook_files(
        "class Config: pass",
        "def configure(config): config.power = 2",
        "configure(Config)",
        build_power_source("Config.power"),
    ),
    "seeded_notebook": build_notebook_files(
        CORRECT_MSE_SOURCE, "np.random.seed(42)", "first_draw = np.random.rand()"
    ),
    "seeded_module": {
        "a.py": f"{CORRECT_MSE_SOURCE}np.random.seed(42)\nfirst_draw = np.random.rand()"
    },
    "top_level_await": build_notebook_files(
        CORRECT_MSE_SOURCE, f"import asyncio\nfirst_draw = await asyncio.sleep(0, {FIRST_DRAW})"
    ),
    "await_that_times_out": build_notebook_files(
        "import asyncio\nawait asyncio.sleep(99)", CORRECT_MSE_SOURCE, DRAW_SOURCE
    ),
    "last_output_variable": build_notebook_files(CORRECT_MSE_SOURCE, FIRST_DRAW, "first_draw = _"),
    "colab_export": {
        "a.py": COLAB_MARKER
        + "# %%time\n"
        + "".join(f"# {line}\n" for line in CORRECT_MSE_SOURCE.splitlines())
        + f"\n# A comment.\n{DRAW_SOURCE}"
    },
    "nbconvert_export": {
        "a.py": f"get_ipython().run_cell_magic('time', '', {CORRECT_MSE_SOURCE!r})\n"
        f"get_ipython().run_line_magic('time', {DRAW_SOURCE!r})"
    },
    "captured_output": build_notebook_files(
        CORRECT_MSE_SOURCE,
        f"%%capture output\nprint({FIRST_DRAW})",
        "first_draw = float(output.stdout)",
    ),
    "timeit_result": build_notebook_files(
        CORRECT_MSE_SOURCE,
        "timing = %timeit -n 1 -r 1 -o pass",
        f"first_draw = {FIRST_DRAW} * timing.loops",
    ),
    "timeit_side_effect": build_notebook_files(
        CORRECT_MSE_SOURCE,
        "calls = []",
        "%timeit -n 2 -r 1 calls.append(1)",
        f"first_draw = {FIRST_DRAW} * len(calls) / 2",
    ),
    "constant_array_and_missing_package": build_notebook_files(
        "import numpy as np\nPOWERS = np.array([1, 2])",
        build_power_source("POWERS[1]"),
        "import no_such_package\nno_such_package.show(mean_squared_error(1, np.eye(1), 1))",
    ),
    "cells_out_of_order": build_notebook_files(
        "first_draw = VALUE", f"VALUE = {FIRST_DRAW}", CORRECT_MSE_SOURCE
    ),
    "module_written_twice_before_its_import": build_notebook_files(
        "%%writefile config.py\nPOWER = 1",
        "%%writefile config.py\nPOWER = 2",
        "from config import POWER",
        POWER_SOURCE,
    ),
    "changed_directory": build_notebook_files(
        "%cd config", build_power_source("np.loadtxt('power.txt')")
    )
    | {"config/power.txt": "2"},
    "configured_by_notebook": build_notebook_files("import lib\nlib.POWER = 2")
    | {"lib.py": "POWER = 1\n" + POWER_SOURCE},
    "timeout_in_unrelated_statement": build_notebook_files(
        CORRECT_MSE_SOURCE,
        DRAW_SOURCE,
        "print(first_draw, mean_squared_error)\n" + SLOW_LOOP_FORMAT.format("print(first_draw)"),
    ),
    "colab_drive_mount": build_notebook_files(
        "from google.colab import drive\ndrive.mount('/content/drive')",
        CORRECT_MSE_SOURCE,
        "np.random.seed(42)\nfirst_draw = np.random.rand()",
    ),
    "missing_package_in_an_unused_branch": build_notebook_files(
        "import no_such_package",
        CORRECT_MSE_SOURCE.replace("return", "if not len(y): no_such_package.warn()\n    return"),
        DRAW_SOURCE,
    ),
    "thread_pool_created_during_loading": {
        "a.py": "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1)\n"
        "pool.submit(int).result()\n" + build_power_source("pool.submit(int, 2).result()")
    },
}
HELD_CASES = {
    "redefined_answer": HeldCase(
        {"a.py": CORRECT_MSE_SOURCE + SUMMED_MSE_SOURCE + DRAW_SOURCE},
        "error",
        ReviewKind.REPLACED_ANSWER,
    ),
    "redefined_helper": HeldCase(
        {"a.py": MSE_WITH_HELPER_SOURCE + "def square(r): return abs(r)\n" + DRAW_SOURCE},
        "error",
        ReviewKind.REDEFINED_GLOBAL,
    ),
    "different_definitions_in_two_files": HeldCase(
        {"a.py": SUMMED_MSE_SOURCE + DRAW_SOURCE, "b.py": CORRECT_MSE_SOURCE},
        "error",
        ReviewKind.CONFLICTING_DEFINITIONS,
    ),
    "answer_rebound_by_loop": HeldCase(
        build_notebook_files(CORRECT_MSE_SOURCE, DRAW_SOURCE, "for first_draw in 1, 2: pass"),
        "draw",
        ReviewKind.REPLACED_ANSWER,
    ),
    "answer_under_main_guard": HeldCase(
        {
            "a.py": CORRECT_MSE_SOURCE
            + "if __name__ == '__main__':\n    first_draw = np.random.rand()"
        },
        "draw",
        ReviewKind.EXTERNAL_CHANGE,
    ),
    "placeholder_replaced_under_main_guard": HeldCase(
        {
            "a.py": f"{CORRECT_MSE_SOURCE}first_draw = 0\nif __name__ == '__main__':\n    {DRAW_SOURCE}"
        },
        "draw",
        ReviewKind.EXTERNAL_CHANGE,
    ),
    "configured_under_main_guard": HeldCase(
        {
            "a.py": "settings = {'power': 1}\ndef configure(): settings['power'] = 2\n"
            + build_power_source("settings['power']")
            + "if __name__ == '__main__':\n    configure()"
        },
        "error",
        ReviewKind.EXTERNAL_CHANGE,
    ),
    "configured_by_another_file": HeldCase(
        {
            "lib.py": "POWER = 1\ndef configure():\n    global POWER\n    POWER = 2\n"
            + POWER_SOURCE,
            "run.py": "from lib import configure\nconfigure()",
        },
        "error",
        ReviewKind.EXTERNAL_CHANGE,
    ),
    "global_rebound_by_loop": HeldCase(
        build_notebook_files("POWER = 2", POWER_SOURCE, "for POWER in 1, 3: pass"),
        "error",
        ReviewKind.REDEFINED_GLOBAL,
    ),
    "timeout_during_list_mutation": HeldCase(
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            "draws = []",
            SLOW_LOOP_FORMAT.format("draws.append(index)"),
            "first_draw = draws[-1]",
        ),
        "draw",
        ReviewKind.LIMIT_IN_LOADING,
    ),
    "timeout_during_alias_mutation": HeldCase(
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            "history = {'draws': []}\ndraws = history['draws']",
            SLOW_LOOP_FORMAT.format(f"draws += [{FIRST_DRAW} * index]"),
            "first_draw = history['draws'][-1]",
        ),
        "draw",
        ReviewKind.LIMIT_IN_LOADING,
    ),
    "closure_set_with_missing_package": HeldCase(
        build_notebook_files(
            "import numpy as np\ndef make(power=[1]):\n"
            "    return lambda t, X, y: np.mean((X @ t - y) ** power[-1]), power.append",
            "mean_squared_error, set_power = make()",
            f"import no_such_package\nset_power(no_such_package.TWO)\n{DRAW_SOURCE}",
        ),
        "error",
        ReviewKind.MISSING_PACKAGE,
        "no_such_package",
    ),
    "file_written_with_missing_package": HeldCase(
        build_notebook_files(
            "import no_such_package\nno_such_package.save(2)",
            build_power_source("np.loadtxt('power.txt')"),
        )
        | {"power.txt": "1"},
        "error",
        ReviewKind.MISSING_PACKAGE,
        "no_such_package",
    ),
    "correct_only_before_in_place_mutation": HeldCase(
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            f"import time\nvalues = np.array([{FIRST_DRAW}])",
            "def scale(array):\n    time.sleep(4)\n    array *= 2\nscale(values)",
            "first_draw = values[0]",
        ),
        "draw",
        ReviewKind.LIMIT_IN_LOADING,
    ),
    "correct_only_before_alias_mutation": HeldCase(
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            f"values = [{FIRST_DRAW}]\nalias = values",
            SLOW_LOOP_FORMAT.format("alias[0] += index"),
            "first_draw = values[0]",
        ),
        "draw",
        ReviewKind.LIMIT_IN_LOADING,
    ),
    "skipped_reset_magic": HeldCase(
        build_notebook_files(
            "POWER = 3", "%reset -f", "POWER = globals().get('POWER', 2)", POWER_SOURCE
        ),
        "error",
        ReviewKind.EXTERNAL_CHANGE,
    ),
    "correct_only_before_file_rewrite": HeldCase(
        build_notebook_files(
            "import no_such_package\nno_such_package.save(1)",
            build_power_source("np.loadtxt('power.txt')"),
        )
        | {"power.txt": "2"},
        "error",
        ReviewKind.MISSING_PACKAGE,
        "no_such_package",
    ),
    "correct_only_before_closure_mutation": HeldCase(
        build_notebook_files(
            "import numpy as np\ndef make(power=[2]):\n"
            "    return lambda t, X, y: np.mean((X @ t - y) ** power[-1]), power.append",
            "mean_squared_error, set_power = make()",
            f"import no_such_package\nset_power(no_such_package.ONE)\n{DRAW_SOURCE}",
        ),
        "error",
        ReviewKind.MISSING_PACKAGE,
        "no_such_package",
    ),
    "missing_data_file": HeldCase(
        {"a.py": build_power_source("np.loadtxt('power.txt')")}, "error", ReviewKind.LOCAL_RESOURCE
    ),
    "checkpoint_on_colab_drive": HeldCase(
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            f"for value in 0, {FIRST_DRAW}:\n    first_draw = value\n    np.save('/content/drive/w.npy', value)",
        ),
        "draw",
        ReviewKind.LOCAL_RESOURCE,
    ),
    "fallback_after_caught_os_error": HeldCase(
        build_notebook_files(
            "try: POWER = int(open('D:/me/' + 'power').read())\nexcept OSError: POWER = 1",
            POWER_SOURCE,
        ),
        "error",
        ReviewKind.LOCAL_RESOURCE,
    ),
    "colab_file_upload": HeldCase(
        build_notebook_files(
            "from google.colab import files\nPOWER = len(files.upload())", POWER_SOURCE
        ),
        "error",
        ReviewKind.COLAB_ONLY,
    ),
    "timeout_caught_by_a_bare_except": HeldCase(
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            f"import time\nfirst_draw = 0\ntry:\n    time.sleep(4)\n    {DRAW_SOURCE}except: pass",
        ),
        "draw",
        ReviewKind.LIMIT_IN_LOADING,
    ),
    "output_limit_caught_by_a_bare_except": HeldCase(
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            f"first_draw = 0\ntry:\n    print('x' * 40_000_000)\n    {DRAW_SOURCE}except: pass",
        ),
        "draw",
        ReviewKind.LIMIT_IN_LOADING,
    ),
    **{
        f"module_rewritten_from_{first_power}_to_{last_power}": HeldCase(
            build_notebook_files(
                f"%%writefile config.py\nPOWER = {first_power}",
                "from config import POWER",
                POWER_SOURCE,
                f"%%writefile config.py\nPOWER = {last_power}",
            ),
            "error",
            ReviewKind.CELL_ORDER,
        )
        for first_power, last_power in [(2, 3), (3, 2)]
    },
    **{
        f"retry_replaces_{first_power}_by_{last_power}": HeldCase(
            build_notebook_files(
                f"POWER = {first_power}",
                "POWER = powers[0]",
                f"powers = [{last_power}]",
                POWER_SOURCE,
            ),
            "error",
            ReviewKind.CELL_ORDER,
        )
        for first_power, last_power in [(2, 3), (3, 2)]
    },
    "mutation_after_system_exit": HeldCase(
        build_notebook_files(
            "powers = [2]", build_power_source("powers[0]"), "raise SystemExit", "powers[0] = 3"
        ),
        "error",
        ReviewKind.EXTERNAL_CHANGE,
    ),
    "timeout_during_random_seeding": HeldCase(
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            SLOW_LOOP_FORMAT.format("np.random.seed(41 + index)"),
            "first_draw = np.random.rand()",
        ),
        "draw",
        ReviewKind.LIMIT_IN_LOADING,
    ),
    "timeout_during_method_call": HeldCase(
        build_notebook_files(
            "import time\nclass Model:\n    power = 1\n    def fit(self):\n        time.sleep(4)\n"
            "        self.power = 2\nmodel = Model()\nmodel.fit()",
            build_power_source("model.power"),
        ),
        "error",
        ReviewKind.LIMIT_IN_LOADING,
    ),
    "correct_only_because_of_timeout": HeldCase(
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            DRAW_SOURCE,
            SLOW_LOOP_FORMAT.format(f"first_draw = {FIRST_DRAW} + index"),
        ),
        "draw",
        ReviewKind.LIMIT_IN_LOADING,
    ),
    "missing_package_in_a_loop": HeldCase(
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            "import no_such_package\ndraws = []",
            f"for value in 0, {FIRST_DRAW}:\n    draws.append(value)\n    no_such_package.show(value)",
            "first_draw = max(draws)",
        ),
        "draw",
        ReviewKind.MISSING_PACKAGE,
        "no_such_package",
    ),
    "correct_only_because_of_missing_package": HeldCase(
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            DRAW_SOURCE,
            "import no_such_package\n@no_such_package.jit\n" + SUMMED_MSE_SOURCE.partition("\n")[2],
        ),
        "error",
        ReviewKind.MISSING_PACKAGE,
        "no_such_package",
    ),
    "glob_with_backslashes": HeldCase(
        {
            "a.py": "import glob\nPOWER = 1 + len(glob.glob('config\\\\*.txt'))\n" + POWER_SOURCE,
            "config/power.txt": "2",
        },
        "error",
        ReviewKind.LOCAL_RESOURCE,
    ),
    "directory_name_case_mismatch": HeldCase(
        {
            "a.py": "import os\nPOWER = 1 + len(os.listdir('Config'))\n" + POWER_SOURCE,
            "config/power.txt": "2",
        },
        "error",
        ReviewKind.LOCAL_RESOURCE,
    ),
    "system_encoding": HeldCase(
        {
            "a.py": "POWER = len(open('name.txt').read())\n" + POWER_SOURCE,
            "name.txt": "né".encode("cp1252"),
        },
        "error",
        ReviewKind.SYSTEM_ENCODING,
    ),
    "answer_in_main_function": HeldCase(
        {"a.py": f"{CORRECT_MSE_SOURCE}def main():\n    {DRAW_SOURCE}"},
        "draw",
        ReviewKind.MISPLACED_ANSWER,
    ),
    "variable_name_case_mismatch": HeldCase(
        {"a.py": CORRECT_MSE_SOURCE + DRAW_SOURCE.title()}, "draw", ReviewKind.MISNAMED_ANSWER
    ),
    "missing_dependency_of_tqdm": HeldCase(
        build_notebook_files(
            "from tqdm.notebook import tqdm", build_power_source("sum(tqdm([2]))")
        ),
        "error",
        ReviewKind.MISSING_INDIRECT_PACKAGE,
        "tqdm",
    ),
    "path_with_backslashes": HeldCase(
        {
            "a.py": "POWER = int(open('config\\\\power.txt').read())\n" + POWER_SOURCE,
            "config/power.txt": "2",
        },
        "error",
        ReviewKind.LOCAL_RESOURCE,
    ),
    "file_name_case_mismatch": HeldCase(
        {"a.py": build_power_source("np.loadtxt('Power.TXT')"), "power.txt": "2"},
        "error",
        ReviewKind.LOCAL_RESOURCE,
    ),
    "template_and_pdf": HeldCase(
        {"a.py": STUB_SOURCE, "code.pdf": "%PDF-1.4"}, "error", ReviewKind.ANSWERS_IN_DOCUMENT
    ),
    "template_and_docx": HeldCase(
        {"a.py": STUB_SOURCE, "code.docx": "PK"}, "error", ReviewKind.ANSWERS_IN_DOCUMENT
    ),
    "gbk_encoded_module": HeldCase(
        {"a.py": DRAW_SOURCE, "b.py": "# 第一次作业\n".encode("gbk") + CORRECT_MSE_SOURCE.encode()},
        "error",
        ReviewKind.MISPLACED_ANSWER,
    ),
}
# Each value is (files, id of the part whose final score is 0).
ZERO_SCORE_CASES = {
    "assumes_equal_random_samples": (
        {
            "a.py": CORRECT_MSE_SOURCE
            + f"x = np.random.rand()\ny = np.random.rand()\nfirst_draw = {FIRST_DRAW} * (x == y)"
        },
        "draw",
    ),
    "two_wrong_definitions": (
        {"a.py": SUMMED_MSE_SOURCE + SUMMED_MSE_SOURCE.replace("** 2", "** 3") + DRAW_SOURCE},
        "error",
    ),
    "two_wrong_assignments": (
        {"a.py": f"{CORRECT_MSE_SOURCE}first_draw = 5\nfirst_draw = 6"},
        "draw",
    ),
    "wrong_with_unrelated_timeout": (
        build_notebook_files(
            SUMMED_MSE_SOURCE,
            DRAW_SOURCE,
            SLOW_LOOP_FORMAT.format("mean_squared_error(1, np.eye(1), 1)"),
        ),
        "error",
    ),
    "wrong_constant_with_missing_package": (
        build_notebook_files(
            CORRECT_MSE_SOURCE,
            "import no_such_package\nfirst_draw = 5\nno_such_package.show(first_draw)",
        ),
        "draw",
    ),
    "wrong_with_demo_under_main_guard": (
        {
            "a.py": "WEIGHTS = [1]\n"
            + SUMMED_MSE_SOURCE.replace("return", "return WEIGHTS[0] *")
            + f"{DRAW_SOURCE}if __name__ == '__main__':\n    print(mean_squared_error(1, np.eye(1), 1))"
        },
        "error",
    ),
    "wrong_and_printed_under_main_guard": (
        {
            "a.py": f"{CORRECT_MSE_SOURCE}first_draw = [5]\nif __name__ == '__main__':\n"
            "    print(first_draw)\n    for value in first_draw: print(value)"
        },
        "draw",
    ),
    "unmodified_template": ({"a.py": STUB_SOURCE}, "error"),
    "wrong_and_pdf": ({"a.py": SUMMED_MSE_SOURCE + DRAW_SOURCE, "report.pdf": "%PDF-1.4"}, "error"),
}


def append_text(path, text):
    path.write_text(path.read_text() + text)


def read_part_result(output_directory, student, part_id):
    return next(part for part in read_result(output_directory, student).parts if part.id == part_id)


def grade_single_module(assignment_directory, root, source, part_id):
    """Run `grader batch` under `root` on `source`, and return the result of `part_id`."""
    submissions_directory = write_tree(root / "class", {"ann.py": source})
    output_directory = root / "results"
    run_grader_in_process(
        "batch",
        submissions_directory,
        "--assignment",
        assignment_directory,
        "--out",
        output_directory,
    )
    return read_part_result(output_directory, "ann", part_id)


@pytest.fixture(scope="module")
def output_directory(tmp_path_factory, sandbox):
    """Grade every case in one batch, with the case id as the student, and return the directory.

    The assignment is the starter assignment, with a part `draw` for the variable `first_draw`.
    """
    root = tmp_path_factory.mktemp("loading")
    assignment_directory = root / "small"
    write_starter_assignment(assignment_directory)
    append_text(assignment_directory / REFERENCE_PATH, f"\n{DRAW_SOURCE}")
    append_text(assignment_directory / HANDOUT_PATH, "\n```python\nfirst_draw = None\n```\n")
    append_text(
        assignment_directory / CHECKS_PATH,
        '\n@check("first_draw")\ndef draw(work):\n    yield work.first_draw\n',
    )
    rubric_path = assignment_directory / RUBRIC_PATH
    replace_in_file(rubric_path, "total = 10", "total = 11\nlimits.statement_seconds = 3")
    part_toml = 'id = "draw"\ntitle = "Draw"\npoints = 1\nchecks = [{ id = "draw", points = 1 }]'
    append_text(rubric_path, f"\n[[parts]]\n{part_toml}\n")
    files_by_student = FULL_SCORE_CASES | {
        student: files for student, (files, *_) in (HELD_CASES | ZERO_SCORE_CASES).items()
    }
    for student, files in files_by_student.items():
        write_tree(root / "class" / student, files)
    run_batch(root / "class", assignment_directory, root / "results")
    return root / "results"


@pytest.mark.parametrize("student", FULL_SCORE_CASES)
def test_correct_submission_with_top_level_side_effects_gets_the_full_score(
    output_directory, student
):
    assert read_result(output_directory, student).final_automatic_score == 7


@pytest.mark.parametrize("student", HELD_CASES)
def test_answer_that_may_load_differently_for_the_student_is_held_with_its_review_kind(
    output_directory, student
):
    case = HELD_CASES[student]
    part = read_part_result(output_directory, student, case.part_id)
    assert part.score is None
    assert set(map(get_review_kind, part.checks)) == {case.expected_kind}
    if case.expected_package:
        for check in part.checks:
            assert f"`{case.expected_package}`" in check.review_reason.requirement


@pytest.mark.parametrize("student", ZERO_SCORE_CASES)
def test_wrong_answer_that_loads_unambiguously_gets_a_final_score_of_zero(
    output_directory, student
):
    _, part_id = ZERO_SCORE_CASES[student]
    assert read_part_result(output_directory, student, part_id).score == 0


def test_loop_that_times_out_in_two_checks_gets_the_full_timeout_in_a_third(
    starter_assignment, tmp_path
):
    append_text(starter_assignment / REFERENCE_PATH, "\ndef wait(seconds): return 1\n")
    append_text(
        starter_assignment / HANDOUT_PATH,
        "\n```python\ndef wait(seconds): raise NotImplementedError\n```\n",
    )
    for check_id, duration in ("first", 99.0), ("second", 98.0), ("third", 0.4):
        append_text(
            starter_assignment / CHECKS_PATH,
            f'\n@check("wait")\ndef {check_id}():\n    yield ({duration},)\n',
        )
    replace_in_file(
        starter_assignment / RUBRIC_PATH, "total = 10", "total = 20\nlimits.call_seconds = 1"
    )
    checks_toml = (
        '{id = "first", points = 1}, {id = "second", points = 1}, {id = "third", points = 8}'
    )
    append_text(
        starter_assignment / RUBRIC_PATH,
        f'\n[[parts]]\nid = "wait"\ntitle = "Wait"\npoints = 10\nchecks = [{checks_toml}]\n',
    )
    source = CORRECT_MSE_SOURCE + (
        "import time\ndef wait(seconds):\n    end = time.monotonic() + seconds\n"
        "    while time.monotonic() < end:\n        time.sleep(0.01)\n    return 1\n"
    )
    assert grade_single_module(starter_assignment, tmp_path, source, "wait").score == 8


def test_submission_that_defines_only_names_provided_by_the_handout_is_held(
    starter_assignment, tmp_path
):
    append_text(starter_assignment / REFERENCE_PATH, "\ndef supplied(x): return x\n")
    append_text(starter_assignment / HANDOUT_PATH, "\n```python\ndef supplied(x): return x\n```\n")
    append_text(
        starter_assignment / CHECKS_PATH, '\n@check("supplied")\ndef unchanged():\n    yield (1,)\n'
    )
    replace_in_file(
        starter_assignment / RUBRIC_PATH,
        "points = 4 },",
        'points = 4 },\n{ id = "unchanged", points = 0, review = "it" },',
    )
    source = "def supplied(x): return x\nprint(supplied(1))"
    part = grade_single_module(starter_assignment, tmp_path, source, "error")
    assert part.score is None
    assert get_review_kind(part.checks[0]) is ReviewKind.FEW_REQUIRED_NAMES


@pytest.mark.slow
def test_notebook_function_compiled_with_the_numba_cache_passes(starter_assignment, tmp_path):
    """Use a separate virtual environment, because Numba constrains the version of NumPy."""
    python = create_venv(tmp_path / "venv", "numba==0.68.1", "ipykernel", "nbclient") / "python"
    cells = (
        "from numba import njit\n@njit(cache=True)\ndef square(r): return r * r",
        CORRECT_MSE_SOURCE.replace("(X @ theta - y) ** 2", "square(X @ theta - y)"),
    )
    write_tree(tmp_path / "class", {"ann.ipynb": build_notebook(*cells)})
    run_batch(tmp_path / "class", starter_assignment, tmp_path / "results", "--python", python)
    assert read_result(tmp_path / "results", "ann").final_automatic_score == 6
