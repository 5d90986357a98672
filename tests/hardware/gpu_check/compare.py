"""An op of ours beside torch's, and the comparison of their results."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

# The error allowed, as a share of an element's size plus the typical element's size. The halves
# get two roundings. float32 gets enough for a long sum that torch adds in another order.
TOLERANCE = {torch.float16: 2**-10, torch.bfloat16: 2**-7, torch.float32: 1e-4}


@dataclass(frozen=True)
class Case:
    name: str
    inputs: list[torch.Tensor]
    # Each takes the inputs, and gives one array or a tuple of them.
    ours: Callable[..., Any]
    theirs: Callable[..., Any]
    # Gives the expected result in place of `theirs`, where torch's leaves ties open.
    reference: Callable[..., Any] | None = None
    # The number of the input that the result is a weighted sum of, if tensor cores round its terms.
    summed: int | None = None

    def mismatch(self, result: Any) -> str | None:
        """How our `result` differs from torch's, which is computed in at least float32."""
        halves = (torch.float16, torch.bfloat16)
        inputs = [x.float() if x.dtype in halves else x for x in self.inputs]
        reference = self.reference or self.theirs
        expected = reference(*inputs)
        slack = None
        if self.summed is not None and self.inputs[0].dtype in halves:
            # The error goes by the terms' sizes, even if they cancel.
            inputs[self.summed] = inputs[self.summed].abs()
            slack = reference(*inputs).mul_(TOLERANCE[self.inputs[0].dtype] / 2)
        for ours, theirs in zip(as_tuple(result), as_tuple(expected), strict=True):
            if text := difference(torch.from_dlpack(ours), theirs, slack):
                return f"{self.name}: {text}"
        return None


def as_tuple(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def stable_top_k(x: torch.Tensor, k: int) -> tuple[torch.Tensor, torch.Tensor]:
    """As `x.topk(k)`, but ties take the lowest index, as ours do."""
    values, indices = x.sort(descending=True, stable=True)
    return values[..., :k], indices[..., :k]


def grouped_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """The definition, with no copy of the keys for each head that shares them."""
    rows = q.reshape(*k.shape[:2], -1, q.shape[-1])
    return ((rows @ k.mT / q.shape[-1] ** 0.5).softmax(-1) @ v).reshape(*q.shape[:3], -1)


def difference(
    found: torch.Tensor, expected: torch.Tensor, slack: torch.Tensor | None = None
) -> str | None:
    if found.shape != expected.shape:
        return f"the shape is {tuple(found.shape)}, and torch's is {tuple(expected.shape)}"
    if expected.is_floating_point():
        size = expected.float().abs()
        allowed = size.add_(size.mean()).mul_(TOLERANCE[found.dtype])
        if slack is not None:
            allowed += slack
        # Written this way round so that a NaN is wrong.
        wrong = ~((found.float() - expected).abs_() <= allowed)
    else:
        wrong = found != expected
    if not wrong.any():
        return None
    first = int(wrong.flatten().byte().argmax())
    return (
        f"{int(wrong.sum())} of {wrong.numel()} elements differ; element {first} is "
        f"{found.flatten()[first].item()}, and torch's is {expected.flatten()[first].item()}"
    )
