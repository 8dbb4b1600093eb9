"""Part 1: feature maps and Gram matrices."""

from grader.author import Inputs, Rng, check, quarters

from .public_rules import check_feature_map

_GRAM_INPUT_SIZES = [(1, 1, 2), (2, 3, 2), (4, 4, 3), (6, 2, 5)]


@check("quadratic_features")
def quadratic_map(rng: Rng) -> Inputs:
    """The map to $(x_1, x_2, x_1^2, x_2^2)$"""
    return [(quarters(rng, n, 2),) for n in (1, 2, 5)]


@check("polynomial_features", check_feature_map)
def polynomial_map(rng: Rng) -> Inputs:
    r"""Any $\phi$ with $\phi(x)^\top\phi(z) = (x^\top z + c)^2$"""
    sizes = (1, 1, 2.0), (2, 2, 0.5), (3, 2, 0.0), (5, 4, 3.0)
    return [(quarters(rng, n, d), c) for n, d, c in sizes]


@check("linear_kernel")
def linear_gram(rng: Rng) -> Inputs:
    """The linear Gram matrix"""
    return [(quarters(rng, n, d), quarters(rng, m, d)) for n, m, d in _GRAM_INPUT_SIZES]


@check("polynomial_kernel")
def polynomial_gram(rng: Rng) -> Inputs:
    """The polynomial Gram matrix"""
    for degree, (n, m, d) in enumerate(_GRAM_INPUT_SIZES, 1):
        yield quarters(rng, n, d), quarters(rng, m, d), degree / 2, degree
    yield quarters(rng, 3, 2), quarters(rng, 2, 2), 0.0, 3


@check("polynomial_kernel")
def kernel_trick(rng: Rng) -> Inputs:
    """Degree 12 in 200 dimensions, where the explicit map has over $10^{19}$ features"""
    yield quarters(rng, 2, 200) / 16, quarters(rng, 3, 200) / 16, 1.0, 12


@check("rbf_kernel")
def rbf_gram(rng: Rng) -> Inputs:
    """The RBF Gram matrix"""
    return [
        (quarters(rng, n, d) / 2, quarters(rng, m, d) / 2, 0.5 / d) for n, m, d in _GRAM_INPUT_SIZES
    ]
