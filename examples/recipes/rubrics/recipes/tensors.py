"""PyTorch tensors, with their gradients."""

from grader.author import check, quarters


@check("mean_squared_loss")
def loss_and_gradient(rng, work, keep):
    """The loss, and the gradient that flows back through it"""
    import torch

    w = keep(torch.tensor(quarters(rng, 3), requires_grad=True))
    loss = work.mean_squared_loss(
        w, torch.tensor(quarters(rng, 4, 3)), torch.tensor(quarters(rng, 4))
    )
    loss.backward()
    yield loss, w.grad
