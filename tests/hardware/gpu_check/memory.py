"""Checks that anydevice holds no more GPU memory than it should."""

import anydevice as ad
import torch

from .protocol import Settings, SkippedError, fail
from .streams import keep_busy

MIB = 2**20


def borrowed_inputs(settings: Settings) -> None:
    streams = {"the default stream": torch.cuda.default_stream(), "a side one": torch.cuda.Stream()}
    for name, stream in streams.items():
        with torch.cuda.stream(stream):
            total = torch.zeros(MIB // 4, device=settings.device)
            # First uses load code, which waits.
            ad.add(total, torch.full_like(total, 0), out=total)
            ad.synchronize(settings.device)
            before, growth = torch.cuda.memory_allocated(), 0
            # While the ops are still queued, none can be released for having finished.
            keep_busy()
            for number in range(500):
                ad.add(total, torch.full_like(total, number), out=total)
                growth = max(growth, torch.cuda.memory_allocated() - before)
            if growth > 0:
                fail(f"on {name}, 500 ops on inputs of 1 MiB held up to {growth / MIB:.0f} MiB")
            # An input that was released too soon would have been overwritten by the next.
            if (found := total.unique().tolist()) != [sum(range(500))]:
                fail(f"on {name}, the sum of 0 to 499 came to {found[:5]}")


def empty_cache(settings: Settings) -> None:
    def free_mib() -> int:
        ad.synchronize(settings.device)
        return torch.cuda.mem_get_info()[0] // MIB

    kept = ad.zeros(8, device=settings.device) + 1
    before = free_mib()
    ad.zeros(1024 * MIB, "uint8", settings.device)
    cached = free_mib()
    ad.empty_cache(settings.device)
    after = free_mib()
    print(f"free: {before} MiB, {cached} MiB once 1024 MiB were dropped, {after} MiB at the end")
    assert kept.tolist() == [1] * 8, "a live tensor changed"
    if before - cached < 512:
        raise SkippedError("nothing was cached, as on a card without memory pools")
    assert after - cached > 0.9 * (before - cached), f"only {after - cached} MiB came back"
