"""Losses for logits over evenly spaced ages."""

import torch
from torch import Tensor, nn


def label_distribution(months: Tensor, classes: int, sigma: float) -> Tensor:
    """A Gaussian round each label, over classes that span 0 to 240 months."""
    ages = torch.linspace(0, 240, classes, device=months.device)
    return (-0.5 * ((ages - months[..., None]) / sigma) ** 2).softmax(-1)


def expected_age(logits: Tensor) -> Tensor:
    ages = torch.linspace(0, 240, logits.shape[-1], device=logits.device)
    return (logits.float().softmax(-1) * ages).sum(-1)


def age_loss(logits: Tensor, months: Tensor) -> Tensor:
    """Cross-entropy to a Gaussian round the label, plus the error of the expected age."""
    target, expected = label_distribution(months, logits.shape[-1], 4), expected_age(logits)
    error = nn.functional.smooth_l1_loss(expected, months.expand_as(expected), beta=4.0)
    return -(target * logits.float().log_softmax(-1)).sum(-1).mean() + 0.15 * error
