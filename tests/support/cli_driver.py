"""Runs the staff commands on the assignment of `grader new`: 6 automatic points and 4 written."""

import re
import shlex
import shutil

from grader.gradebook.store import ResultsStore
from grader.marking.changes import MarkChange, save_mark_changes
from grader.marking.gradebook_cache import GradebookCache, GradebookRow, compute_part_version
from tests.support.factories import (
    CORRECT_MSE_SOURCE,
    SUMMED_MSE_SOURCE,
    replace_in_file,
    write_tree,
)
from tests.support.processes import run_grader_in_process
from tests.support.results import read_csv, read_gradebook

WRITTEN_PART_ID = "written_gradient"


def build_correct_source(answer):
    """Return a submission that earns 6 points, with `answer` as its written answer."""
    return f"{CORRECT_MSE_SOURCE}# ### Written 1\n# {answer}\n"


def build_incorrect_source(answer):
    return f"{SUMMED_MSE_SOURCE}# ### Written 1\n# {answer}\n"


class CliDriver:
    def __init__(self, root, assignment):
        self.root, self.assignment_directory, self.output_directory = root, assignment, root / "out"
        self.rubric_file = assignment / "rubrics" / assignment.name / "rubric.toml"

    def run_command(self, command, *arguments, **options):
        return run_grader_in_process(command, self.output_directory, *arguments, **options)

    def write_file(self, name, content):
        return write_tree(self.root, {name: content}) / name

    def run_batch(self, files=None, *arguments, roster=None, download_directory="in", **options):
        """Run `grader batch` on `download_directory`, after replacing its content with any `files`."""
        if files is not None:
            shutil.rmtree(self.root / download_directory, ignore_errors=True)
            write_tree(self.root / download_directory, files)
        arguments = (
            [*arguments, "--roster", self.write_file("sheet.csv", roster)] if roster else arguments
        )
        common_arguments = (
            "--assignment",
            self.assignment_directory,
            "--out",
            self.output_directory,
            "--jobs=1",
        )
        return run_grader_in_process(
            "batch", self.root / download_directory, *common_arguments, *arguments, **options
        )

    def rerun_batch(self, **options):
        return run_grader_in_process("batch", "--out", self.output_directory, "--jobs=1", **options)

    def write_policy(self, text):
        write_tree(self.output_directory, {"policy.toml": text})

    def edit_rubric(self, *replacements, file=None):
        for old_text, new_text in replacements:
            replace_in_file(file or self.rubric_file, old_text, new_text)

    def import_marks(self, scores, part=WRITTEN_PART_ID, reason="", **options):
        rows = "".join(f"{student},{part},{score},{reason}\n" for student, score in scores.items())
        sheet = self.write_file("marks.csv", f"student,part,score,comment\n{rows}")
        return self.run_command("mark", "--from-csv", sheet, **options)

    def select_items(self, student, *items, part=WRITTEN_PART_ID):
        """Save a mark that selects the item indices `items`, through the marking page's back end."""
        cache = GradebookCache(ResultsStore(self.output_directory, lambda _: None))
        owner, member = cache.gradebook.owner_resolver.find_owner(student)
        target = cache.get_target(
            key := GradebookRow(owner, member if owner.is_team else None).key, part
        )
        preconditions = {
            "revision": cache.get_target_state(target)["revision"],
            "version": compute_part_version(target.part),
        }
        change = MarkChange(
            student=key, part=part, score={"value": 0, "ticks": items} | preconditions
        )
        return save_mark_changes(cache, [change], "").event_numbers

    def report_totals(self):
        self.run_command("report")
        return {
            student: row["total"] for student, row in read_gradebook(self.output_directory).items()
        }

    def export_scores(self, *arguments):
        """Run `grader export`, and return the last column of upload.csv keyed by its first."""
        self.run_command("export", *arguments)
        rows = [
            list(row.values()) for row in read_csv(self.output_directory / "export" / "upload.csv")
        ]
        return {row[0]: row[-1] for row in rows}

    def export_csv_text(self, *arguments):
        self.run_command("export", *arguments)
        return (self.output_directory / "export" / "upload.csv").read_text(encoding="utf-8-sig")

    def get_export_error(self, *arguments):
        return self.run_command("export", *arguments, status=2)

    def list_attempt_numbers(self, student):
        return re.findall(r"^  attempt (\d+)", self.run_command("attempts", student), re.M)


def run_suggested_command(message, **placeholders):
    """Run the first command that `message` suggests, substituting `placeholders` for its words."""
    command = re.search(r"`grader (.*?)`", message)[1]
    return run_grader_in_process(*(placeholders.get(word, word) for word in shlex.split(command)))
