"""Checks of which GPUs there are, and of moving between them."""

import subprocess
import sys

import anydevice as ad
import torch

from .protocol import Settings, SkippedError


def discovery(settings: Settings) -> None:
    print(f"anydevice {ad.__version__}, torch {torch.__version__}, CUDA {torch.version.cuda}")
    code = "import anydevice; print(anydevice.discover().to_json())"
    # In a new process CUDA has not started, so the answer comes from NVML.
    listed = subprocess.check_output([sys.executable, "-c", code], text=True)
    # In this one it has, so the answer comes from the driver.
    torch.zeros(1, device=settings.device)
    cards = [info for info in ad.discover().devices if info.backend == "cuda"]
    assert len(cards) == torch.cuda.device_count(), f"we list {cards}"
    for index, card in enumerate(cards):
        theirs = torch.cuda.get_device_properties(index)
        print(f"ours: {card.name}, {card.architecture}, {card.uuid}, {card.memory_total} bytes")
        print(f"torch's: {theirs}")
        assert (card.name, card.architecture) == (theirs.name, f"sm_{theirs.major}{theirs.minor}")
        assert card.uuid is not None and card.uuid[4:] == str(theirs.uuid)
        assert 0.95 < (card.memory_total or theirs.total_memory) / theirs.total_memory < 1.05
    positions = [listed.find(str(card.uuid)) for card in cards]
    assert -1 not in positions and positions == sorted(positions), f"NVML gives {listed}"


def two_gpus(settings: Settings) -> None:
    if torch.cuda.device_count() < 2:
        raise SkippedError("needs two GPUs")
    ours = torch.from_dlpack(ad.zeros(8, device=settings.device) + 1)
    assert ours.to("cuda:1").sum().item() == 8
    moved = ad.arange(1 << 20, device=settings.device).to("cuda:1")
    assert torch.from_dlpack(moved).equal(torch.arange(1 << 20, device="cuda:1"))
