"""The process of one check: `python -m gpu_check.worker NAME SETTINGS`, with the latter in JSON."""

import faulthandler
import importlib
import importlib.util
import json
import signal
import sys
import traceback
from pathlib import Path

from .catalogue import BY_NAME, Check
from .protocol import NO_TORCH_GPU, SKIPPED, Settings, SkippedError, fail


def prepare_torch(device: str) -> None:
    if importlib.util.find_spec("torch") is None:
        raise SkippedError(f"{NO_TORCH_GPU}, as it is not installed")
    import torch

    if device != "cpu" and not torch.cuda.is_available():
        raise SkippedError(NO_TORCH_GPU)
    torch.manual_seed(0)
    # torch's results are the reference, so they must not be TF32.
    torch.set_float32_matmul_precision("highest")


def run(check: Check, settings: Settings) -> None:
    try:
        if check.torch:
            prepare_torch(settings.device)
        getattr(importlib.import_module(f"gpu_check.{check.module}"), check.name)(settings)
    except SkippedError as reason:
        print(f"{SKIPPED}{reason}")
    except Exception as error:
        # A bare `assert` has no message, so its source stands in for one.
        text = str(error).strip() or traceback.extract_tb(error.__traceback__)[-1].line or ""
        fail(f"{type(error).__name__}: {' '.join(text.split())}")
        traceback.print_exc()


if __name__ == "__main__":
    # After a crash, or when the runner stops the check, the output says where it was.
    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, chain=True)
    given = json.loads(sys.argv[2])
    run(BY_NAME[sys.argv[1]], Settings(**given | {"scratch": Path(given["scratch"])}))
