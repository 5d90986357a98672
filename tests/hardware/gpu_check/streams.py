"""Checks that our ops take their place in torch's streams."""

import anydevice as ad
import torch

from .protocol import Settings


def keep_busy() -> None:
    """Gives torch's current stream about a second of work, so that what follows stays queued."""
    torch.cuda._sleep(2 * 10**9)


def side_streams(settings: Settings) -> None:
    x, side = torch.zeros(2**20, device=settings.device), torch.cuda.Stream()
    # First uses load code, which waits.
    ad.add(x.fill_(0), 1)
    torch.cuda.synchronize()
    with torch.cuda.stream(side):
        keep_busy()
        result = ad.add(x.fill_(2), 1)
        assert not side.query(), "the op waited for the stream"
    assert torch.from_dlpack(result).sum().item() == 3 * 2**20, "the op or its reader ran too soon"
