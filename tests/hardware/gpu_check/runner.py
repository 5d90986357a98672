"""Check and time the installed anydevice wheel on a real NVIDIA GPU.

It needs Python with torch, and neither the network nor cargo. Each check has a process of its own,
since after some faults CUDA refuses all further work in a process.

The exit status is 1 if a check failed. It is 2 if none did, but torch sees no GPU or every check
was skipped.
"""

import argparse
import dataclasses
import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from .catalogue import BY_NAME, CHECKS, Check
from .process import describe_exit, stream
from .protocol import FAILED, HEADLINE, SKIPPED, Settings
from .report import Outcome, Report, Verdict


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("checks", nargs="*", metavar="CHECK", help="run only these checks")
    add("--list", action="store_true", help="list the checks")
    add("--log", default="gpu-check.log", help="where to save the output (default: %(default)s)")
    add("--seconds", type=float, default=560, help="the whole run's limit (default: %(default)s)")
    add("--quick", action="store_true", help="leave out the op table's large cases")
    add("--op", action="append", default=[], help="keep the op table to this op; may be repeated")
    add("--rehearse", action="store_true", help="test this script, on the CPU")
    arguments = parser.parse_intermixed_args()
    if unknown := [name for name in arguments.checks if name not in BY_NAME]:
        parser.error(f"unknown check {unknown[0]!r}; the checks are {', '.join(BY_NAME)}")
    if not 0 < arguments.seconds < float("inf"):
        parser.error("--seconds must be a positive number")
    return arguments


def time_limit(check: Check, later: list[Check], seconds_left: float) -> float:
    """A check may take up to three times its share, so a hang leaves time for the later ones."""
    return seconds_left * check.seconds / (check.seconds + sum(c.seconds for c in later) / 3)


def run_check(check: Check, settings: Settings, limit: float, report: Report) -> Outcome:
    lines: list[str] = []

    def on_line(line: str) -> None:
        lines.append(line)
        if line.startswith(HEADLINE):
            report.headlines.append(line.removeprefix(HEADLINE))
        elif not line.startswith(SKIPPED):
            report.say(f"    {line}")

    def first(marker: str) -> str | None:
        return next((line.removeprefix(marker) for line in lines if line.startswith(marker)), None)

    encoded = json.dumps(dataclasses.asdict(settings), default=str)
    command = [sys.executable, "-u", "-m", "gpu_check.worker", check.name, encoded]
    folders = [str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH")]
    variables = {**check.variables, "PYTHONPATH": os.pathsep.join(filter(None, folders))}
    start = time.monotonic()
    try:
        status = stream(command, variables, limit, on_line)
    except KeyboardInterrupt:
        detail = first(FAILED) or "was interrupted"
        report.add(Outcome(check.name, "failed", detail, time.monotonic() - start))
        raise

    failure, skip = first(FAILED), first(SKIPPED)
    if status != 0:
        ending = f"timed out after {limit:.0f} s" if status is None else describe_exit(status)
        failure = ending if failure is None else f"{failure} (then it {ending})"
    verdict: Verdict = "failed" if failure is not None else "skipped" if skip else "passed"
    return Outcome(check.name, verdict, failure or skip or "", time.monotonic() - start)


def run_all(checks: list[Check], settings: Settings, seconds: float, report: Report) -> None:
    deadline = time.monotonic() + seconds
    for position, check in enumerate(checks):
        report.say(f"{check.name}: {check.purpose}")
        no_gpu = next(filter(Outcome.lacked_torchs_gpu, report.outcomes), None)
        limit = time_limit(check, checks[position + 1 :], deadline - time.monotonic())
        if settings.device == "cpu" and not check.rehearses:
            report.add(Outcome(check.name, "skipped", "needs a GPU"))
        elif check.torch and no_gpu is not None:
            report.add(Outcome(check.name, "skipped", no_gpu.detail))
        elif limit <= 0:
            report.add(Outcome(check.name, "failed", "no time was left to start it"))
        else:
            report.add(run_check(check, settings, limit, report))


def main() -> int:
    arguments = parse_arguments()
    if arguments.list:
        for check in CHECKS:
            print(f"{check.name:<26} {check.purpose}")
        return 0
    checks = [check for check in CHECKS if check.name in (arguments.checks or BY_NAME)]
    try:
        log = open(arguments.log, "w", encoding="utf-8")  # noqa: SIM115
    except OSError as error:
        sys.exit(f"gpu-check: cannot write the log: {error}; choose another with --log")
    # A job's own time limit then ends the run as Ctrl-C does, with a summary.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with log, tempfile.TemporaryDirectory(prefix="gpu-check-") as scratch:
        report = Report(log)
        device = "cpu" if arguments.rehearse else "cuda:0"
        settings = Settings(device, arguments.quick, arguments.op, Path(scratch))
        try:
            run_all(checks, settings, arguments.seconds, report)
        except KeyboardInterrupt:
            for check in checks[len(report.outcomes) :]:
                report.outcomes.append(Outcome(check.name, "failed", "the run was interrupted"))
        return report.finish()
