"""Runs a process under a time limit, and hands on each line of its output as it comes."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Callable

# How long a process gets to print its stack and end, and then how long to die.
GRACE_SECONDS = 2


def describe_exit(status: int) -> str:
    if status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


def stream(
    command: list[str], variables: dict[str, str], seconds: float, on_line: Callable[[str], None]
) -> int | None:
    """The exit status, or None if time ran out. Whatever the process started ends with it."""
    process = subprocess.Popen(
        command,
        env={**os.environ, **variables},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    )

    def read() -> None:
        for line in process.stdout or ():
            on_line(line.rstrip())

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    try:
        return process.wait(seconds)
    except subprocess.TimeoutExpired:
        return None
    finally:
        # A process that is stuck in the driver may outlive even SIGKILL, so no wait is endless.
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_SECONDS)
        reader.join(GRACE_SECONDS)
