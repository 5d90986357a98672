"""Checks of results at the edges: the smallest and largest tensors, precision and errors."""

from collections.abc import Callable

import anydevice as ad
import torch

from .protocol import Settings, SkippedError, fail


def empty_and_misaligned_views(device: str) -> None:
    assert ad.exp(torch.zeros(2, 1, 1, 0, device=device)).shape == (2, 1, 1, 0)
    x = torch.randn(4097, dtype=torch.bfloat16, device=device)[1:]
    torch.testing.assert_close(torch.from_dlpack(ad.add(x, x)), x + x)
    torch.testing.assert_close(torch.from_dlpack(ad.softmax(x)), x.softmax(0))


def float32_is_not_tf32(device: str) -> None:
    a, b = torch.randn(2, 512, 512, device=device)
    error = (torch.from_dlpack(ad.matmul(a, b)).double() - a.double() @ b.double()).abs().max()
    assert error < 1e-3, f"a float32 product is off by {error}, as it would be in TF32"


def errors_leave_the_device_usable(device: str) -> None:
    x = torch.ones(3, device=device)
    mistakes: dict[str, Callable[[], object]] = {
        "an index out of range": lambda: ad.take(x, torch.tensor([3], device=device)),
        "a tensor of 4 PiB": lambda: ad.zeros(2**50, device=device),
        "an absent device": lambda: ad.zeros(1, device="cuda:127"),
    }
    for name, mistake in mistakes.items():
        try:
            mistake()
        except ad.Error as error:
            print(f"refused, as it should be: {error}")
        else:
            fail(f"{name} was not refused")
    assert ad.sum(x).tolist() == 3


def edge_cases(settings: Settings) -> None:
    empty_and_misaligned_views(settings.device)
    float32_is_not_tf32(settings.device)
    errors_leave_the_device_usable(settings.device)


def huge_tensors(settings: Settings) -> None:
    if torch.cuda.mem_get_info()[0] < 20 * 2**30:
        raise SkippedError("needs 20 GiB free")
    x = torch.zeros(2**32 + 9, dtype=torch.bfloat16, device=settings.device)
    x[-2] = 3
    y = ad.add(x, 1)
    found = (y[-3:].tolist(), ad.argmax(y).tolist(), ad.sum(x).tolist())
    assert found == ([1, 4, 1], 2**32 + 7, 3), f"the last elements, argmax and sum are {found}"
