"""Checks that cuBLAS is used where it is present. Our own matmul would hide that it is not."""

import ctypes
import subprocess
import sys
from pathlib import Path

from . import doctor
from .protocol import Settings, SkippedError, fail


def copies_of_cublas() -> list[str]:
    """Looks for them independently of anydevice, whose search is what is being checked."""
    pattern = "nvidia/*/lib/libcublas.so.*"
    found = [str(path) for entry in sys.path if entry for path in Path(entry).glob(pattern)]
    for name in ("libcublas.so.13", "libcublas.so.12"):
        try:
            ctypes.CDLL(name)
        except OSError:
            continue
        found.append(f"{name} on the loader's path")
    return found


def cublas_is_used(settings: Settings) -> None:
    # Only the first line matters, so one small op will do.
    command = doctor.command(settings.device, "--quick", "--op=negative")
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    first = (result.stdout or result.stderr).partition("\n")[0]
    print(first)
    if doctor.USES_CUBLAS in first:
        return
    copies = copies_of_cublas()
    if not copies:
        raise SkippedError("cuBLAS is not installed")
    fail(f"cuBLAS is present ({', '.join(copies)}), but doctor says: {first}")
