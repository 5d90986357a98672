"""What a check is given, and how its process tells the runner what it found."""

from dataclasses import dataclass
from pathlib import Path

# A line that starts with one of these gives a failure, a reason to skip or a line of the report.
FAILED = "FAILED: "
SKIPPED = "SKIPPED: "
HEADLINE = "REPORT: "

NO_TORCH_GPU = "torch sees no CUDA device"


@dataclass(frozen=True)
class Settings:
    device: str
    # These two narrow the op table, as they do for `anydevice doctor`.
    quick: bool
    ops: list[str]
    # A folder that lasts for the run, where a check can leave files for a later one.
    scratch: Path


class SkippedError(Exception):
    """The check cannot run here."""


def fail(text: str) -> None:
    """Fails the check and lets it go on. The line is out at once, so a later hang can't lose it."""
    print(f"{FAILED}{text}", flush=True)


def headline(text: str) -> None:
    """Adds a line to the report that ends the run."""
    print(f"{HEADLINE}{text}", flush=True)
