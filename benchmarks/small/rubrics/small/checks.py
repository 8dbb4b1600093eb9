from grader.author import Check

checks = [
    Check(
        f"{name}_{n}",
        f"`{name}` on {n} samples",
        name,
        lambda rng, n=n: [(rng.normal(size=(n, 3)), rng.normal(size=n))],
    )
    for name in ("ridge", "least_squares", "correlations", "centred")
    for n in (4, 8, 16)
]
