"""Problem 1: one check for each question."""

from grader.author import Check, Inputs, Trial, Wrong, check

from .public_rules import OPTIONS_BY_QUESTION, check_all_questions_answered, read_selected_option

_HINT_BY_QUESTION = {
    "spam_filter": "Do the training examples come with the answer that is to be predicted?",
    "customer_groups": "Does anyone tell the algorithm which group a customer is in?",
    "rent_forecast": "Is the target a quantity, or one of a few categories?",
    "digit_reading": "Digits look like numbers, but is a 6 nearly a 7?",
    "wide_has_many_solutions": "What does adding a vector from the null space do to the residual?",
    "perceptron_is_unique": "Run it again with the samples in another order.",
    "least_squares_is_always_mle": "Which objective does Laplace noise give in Problem 3?",
    "determinant_decides_definiteness": "Try diag(−1, −1).",
    "likelihood_is_distribution": "Over which variable does it integrate to one?",
    "pocket_test_error_never_rises": "On which data is the pocket chosen?",
}


@check("concepts", check_all_questions_answered)
def concepts_form() -> Inputs:
    """Every question has an answer of the right kind"""
    yield ()


def _build_question_check(key: str) -> Check:
    def check_answer(trial: Trial) -> None:
        actual, expected = read_selected_option(trial.answer, key), trial.expected[key]
        if actual != expected:
            raise Wrong(f"Think again about `{key}`. {_HINT_BY_QUESTION[key]}", actual, expected)

    return Check(f"concept_{key}", f"The question `{key}`", "concepts", lambda: [()], check_answer)


QUESTION_CHECKS = [_build_question_check(key) for key in OPTIONS_BY_QUESTION]
