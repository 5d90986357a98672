"""The op table and the timings again, on the same card as a Vulkan device.

Only the timings need torch, so their modules are imported late.
"""

import anydevice as ad

from . import chat, doctor
from .protocol import Settings, SkippedError


def vulkan_device(settings: Settings) -> str:
    """The Vulkan name of the card under test. A rehearsal takes any device."""
    inventory = ad.discover()
    found = [info for info in inventory.devices if info.backend == "vulkan"]
    if settings.device != "cpu":
        tested = [info for info in inventory.devices if info.device == settings.device]
        gpus = [info for info in found if info.target == "gpu"]
        found = [gpu for gpu in gpus if any(map(gpu.is_same_card, tested))] or gpus
    if not found:
        raise SkippedError(inventory.notes.get("vulkan", "Vulkan has no GPU"))
    return str(found[0].device)


def vulkan_small_cases(settings: Settings) -> None:
    doctor.run_small_cases(settings, vulkan_device(settings))


def vulkan_chat_model(settings: Settings) -> None:
    chat.compare(vulkan_device(settings))


def vulkan_model_timings(settings: Settings) -> None:
    from .model import time_layers, time_model

    time_layers(settings.device, vulkan_device(settings))
    time_model(settings.device, vulkan_device(settings))


def vulkan_op_table(settings: Settings) -> None:
    options = doctor.op_options(settings) + ["--quick"] * settings.quick
    doctor.run(doctor.command(vulkan_device(settings), *options))


def vulkan_timings(settings: Settings) -> None:
    from .timings import time_both_dtypes

    time_both_dtypes(settings.device, vulkan_device(settings))
