"""Checks that anydevice never spoils torch's capture of a CUDA graph.

During a capture, one event query or allocation on any thread can be enough to spoil it.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import anydevice as ad
import torch

from .protocol import Settings, fail


def expect_refusal(x: torch.Tensor) -> None:
    try:
        ad.exp(x)
    except ad.Error as error:
        if "cannot be captured" not in str(error):
            fail(f"an op during the capture gave another error: {error}")
    else:
        fail("an op during the capture was not refused")


def capture_around(
    device: str, stream: torch.cuda.Stream, meanwhile: Callable[[], object] = lambda: None
) -> None:
    """Captures two of torch's kernels with our calls between them, and checks the replays."""
    x = torch.zeros(1024, device=device)
    # These load the kernels, and may leave anydevice with borrowed arrays to release.
    ad.exp(x * 2 + 1)
    ad.exp(ad.from_dlpack(x * 2))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        doubled = x * 2
        expect_refusal(x)
        meanwhile()
        expect_refusal(doubled)
        result = doubled + 1
    for value in (3, 5):
        x.fill_(value)
        graph.replay()
        found = result.unique().tolist()
        assert found == [2 * value + 1], f"the replay of 2 * {value} + 1 gave {found[:5]}"
    assert ad.sum(x).tolist() == 5 * 1024, "an op after the capture gave a wrong result"


def capture(settings: Settings) -> None:
    capture_around(settings.device, torch.cuda.Stream())


def capture_beside_a_thread(settings: Settings) -> None:
    ours = ad.zeros(1024, device=settings.device) + 1
    results: list[ad.Tensor] = []

    def count() -> ad.Tensor:
        total = ours
        for _ in range(99):
            total = total + ours
        return total

    with ThreadPoolExecutor(1) as thread:
        capture_around(
            settings.device,
            torch.cuda.Stream(),
            lambda: results.append(thread.submit(count).result()),
        )
    assert set(results[0].tolist()) == {100}, "the other thread's result is wrong"


def capture_with_a_drop(settings: Settings) -> None:
    x, stream = torch.ones(1024, device=settings.device), torch.cuda.Stream()
    results = [ad.exp(x), ad.zeros(1024, device=settings.device) + 1]
    # This one belongs to the stream that will capture, so its release could end up in the graph.
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        results.append(ad.exp(x))
    capture_around(settings.device, stream, results.clear)
