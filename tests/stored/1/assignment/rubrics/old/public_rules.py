from grader.author import Wrong, as_array, as_fields


def solves_it(trial):
    A, b = trial.args
    trial.expect(A @ as_array(trial.answer, (A.shape[1],)), b, "`A @ x`")
    trial.expect(A @ as_array(trial.call(A, 2 * b), (A.shape[1],)), 2 * b, "`A @ x`")
    if trial.changed or trial.shared:
        raise Wrong("It uses its arguments up.")


def has_both(trial):
    as_fields(trial.answer, ["convex", "kind"])
