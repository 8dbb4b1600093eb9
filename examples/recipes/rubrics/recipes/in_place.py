"""An update in place."""

from grader.author import check, quarters


@check("sgd_step")
def updates_in_place(rng, work, keep):
    """Each step changes the caller's parameters"""
    parameters = keep({"W": quarters(rng, 2, 2), "b": quarters(rng, 2)})
    for rate in 0.5, 0.125:
        work.sgd_step(parameters, {"W": quarters(rng, 2, 2), "b": quarters(rng, 2)}, rate)
        yield parameters
