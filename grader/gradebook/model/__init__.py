"""Computes grades from events. This package does no file I/O.

A results directory stores events (see `events`), never derived state. `gradebook.Gradebook`
recomputes all derived state from the events, in these steps:

    students            merges all recorded sheets into one set of students
    submitter_matching  matches each attempt to the students that it identifies
    owners              assigns each attempt to a student, a team or an unmatched placeholder
    revisions           orders an owner's attempts and determines their submission times
    attempt_selection   selects the attempts to grade under the policy and computes lateness
    submission_files    merges the files of the selected attempts
    rubric_matching     matches the parts and items of two rubric versions
    rubric_history      maps the parts and items of an old rubric version to the current one
    marks               rescores each mark with the current rubric
    gradebook           computes each total, or the issues that block it

No step guesses. An ambiguity becomes a blocking issue, which stops the export until staff
resolve it.
"""
