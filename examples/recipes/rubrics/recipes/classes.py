"""A class with `fit` and `predict`."""

from grader.author import check, signs


@check("KNN")
def predicts(rng, work):
    """Predicts by the vote of the nearest neighbours"""
    for k, n in (1, 3), (3, 6), (5, 20):
        model = work.KNN(k=k)
        model.fit(rng.normal(size=(n, 2)).round(3), signs(rng, n))
        yield model.predict(rng.normal(size=(2 * n, 2)).round(3))
