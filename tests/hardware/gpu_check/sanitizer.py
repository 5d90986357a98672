"""The op table's small cases under NVIDIA's compute-sanitizer."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from . import doctor
from .protocol import Settings, SkippedError


def sanitize(settings: Settings, tool: str, ops: Sequence[str] = ()) -> None:
    folders = [*os.get_exec_path(), "/usr/local/cuda/bin"]
    folders += [str(Path(entry, "nvidia/cu13/bin")) for entry in sys.path if entry]
    sanitizer = shutil.which("compute-sanitizer", path=os.pathsep.join(folders))
    if sanitizer is None:
        raise SkippedError("compute-sanitizer is not installed")
    options = [f"--tool={tool}", "--error-exitcode=1", "--report-api-errors=no", "--print-limit=10"]
    table = doctor.command(settings.device, "--quick", *doctor.op_options(settings, ops))
    doctor.run([sanitizer, *options, *table], ANYDEVICE_CUBLAS="0")


def memcheck(settings: Settings) -> None:
    sanitize(settings, "memcheck")


def racecheck(settings: Settings) -> None:
    ops = ["argmax", "softmax", "layer_norm", "top_k", "matmul", "attention"]
    sanitize(settings, "racecheck", ops)
