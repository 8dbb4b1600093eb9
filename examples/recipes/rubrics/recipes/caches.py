"""A cache of the student's own design."""

from grader.author import check, quarters


@check("affine_forward")
def forward(rng, work):
    """The layer's output"""
    out, _ = work.affine_forward(quarters(rng, 2, 3), quarters(rng, 3, 4))
    yield out


@check("affine_backward")
def backward(rng, work):
    """Both gradients, from your own cache"""
    _, cache = work.affine_forward(quarters(rng, 2, 3), quarters(rng, 3, 4))
    yield work.affine_backward(quarters(rng, 2, 4), cache)
