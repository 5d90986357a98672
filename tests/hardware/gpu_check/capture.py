"""Checks that torch's capture of a CUDA graph records our ops, and that we never spoil one.

During a capture, one event query or allocation on any thread can be enough to spoil it.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import anydevice as ad
import torch

from .protocol import Settings, fail


def expect_refusal(x: torch.Tensor) -> None:
    try:
        ad.sum(x).tolist()
    except ad.Error as error:
        if "cannot be captured" not in str(error):
            fail(f"a wait during the capture gave another error: {error}")
    else:
        fail("a wait during the capture was not refused")


def capture_around(
    device: str, stream: torch.cuda.Stream, meanwhile: Callable[[], object] = lambda: None
) -> None:
    """Captures our ops between two of torch's, and checks the replays."""
    x = torch.zeros(1024, device=device)
    # These load the kernels, and may leave anydevice with borrowed arrays to release.
    ad.exp(x * 2 + 1)
    ad.exp(ad.from_dlpack(x * 2))
    weight = ad.from_dlpack(torch.eye(32)).to(device)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        doubled = x * 2
        expect_refusal(x)
        meanwhile()
        rows = ad.take(ad.from_dlpack(doubled).reshape(32, 32), list(range(32)))
        result = torch.from_dlpack(ad.linear(rows, weight) @ weight) + 1
    # The graph must keep what it uses.
    del rows, weight
    ad.empty_cache(device)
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
