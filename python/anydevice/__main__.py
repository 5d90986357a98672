"""The ``anydevice`` command."""

import signal
import sys

from ._native import _run_command


def main() -> int:
    # Python's own handler could only act once the command has ended.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _run_command(["anydevice", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
