"""The checks that run the op table, through `anydevice doctor`. They need no torch."""

import os
import re
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from .process import describe_exit
from .protocol import Settings, SkippedError, fail, headline

FAILED_OP = re.compile(r"  (\S+) +\d+ cases +FAILED")
KERNEL = re.compile(r"^  kernel (\S+) (launched|not launched)$", re.MULTILINE)
TOTAL = re.compile(r"^[1-9]\d* passed, 0 failed$", re.MULTILINE)
SANITIZER_REPORT = re.compile(r"^={9} +(?!COMPUTE-SANITIZER)(\S.*)$", re.MULTILINE)
ONLY_WITH_CUBLAS = {"epilogue_f64", "batch_addresses"}
USES_CUBLAS = "matmul by cuBLAS"


def command(device: str, *options: str) -> list[str]:
    return [sys.executable, "-m", "anydevice", "doctor", "--device", device, *options]


def op_options(settings: Settings, ops: Sequence[str] = ()) -> list[str]:
    """The options for those of `ops` that the user chose. In either list, none means all."""
    chosen = [op for op in ops or settings.ops if op in (settings.ops or ops)]
    if ops and not chosen:
        raise SkippedError(f"--op names none of {', '.join(ops)}")
    return [f"--op={op}" for op in chosen]


def run(arguments: list[str], **variables: str) -> str:
    """Runs doctor and gives its output, passing on each line and each failed op as it comes."""
    lines: list[str] = []
    failed_op, failed = None, False
    with subprocess.Popen(
        arguments,
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        for line in map(str.rstrip, process.stdout or ()):
            lines.append(line)
            # The line after an op's verdict is its first wrong case, and starts with its name.
            if failed_op is not None:
                fail(line.strip())
                failed = True
            elif not KERNEL.match(line):
                print(line)
            failed_op = FAILED_OP.match(line)
    output = "\n".join(lines)
    last = f"; its last line was: {lines[-1].strip()}" if lines else ""
    if reports := SANITIZER_REPORT.findall(output)[:2]:
        last = f"; compute-sanitizer says: {' '.join(reports)}"
    if process.returncode != 0 and not failed:
        fail(f"doctor {describe_exit(process.returncode)}{last}")
    elif not failed and not TOTAL.search(output):
        fail(f"doctor did not say that any case passed{last}")
    return output


def counts_kernels(settings: Settings) -> bool:
    return settings.device != "cpu" and not settings.quick and not settings.ops


def saved_output(settings: Settings, check: str) -> Path:
    return settings.scratch / f"{check}.txt"


def run_table(settings: Settings, check: str, ops: Sequence[str] = (), **variables: str) -> None:
    options = op_options(settings, ops)
    options += ["--quick"] if settings.quick else []
    options += ["--kernels"] if counts_kernels(settings) else []
    # If the run is cut short, the empty file tells kernel_coverage not to try it again.
    saved_output(settings, check).touch()
    saved_output(settings, check).write_text(run(command(settings.device, *options), **variables))


def run_small_cases(settings: Settings, device: str) -> None:
    lines = run(command(device, "--quick", *op_options(settings))).splitlines()
    headline(lines[0] if lines else f"doctor printed nothing for {device}")


def small_cases(settings: Settings) -> None:
    run_small_cases(settings, settings.device)


def op_table(settings: Settings) -> None:
    run_table(settings, "op_table")


def products_without_cublas(settings: Settings) -> None:
    run_table(settings, "products_without_cublas", ["matmul", "linear"], ANYDEVICE_CUBLAS="0")


def kernel_coverage(settings: Settings) -> None:
    if not counts_kernels(settings):
        raise SkippedError("needs the whole op table, without --op or --quick")
    launched: dict[str, bool] = {}
    for table in (op_table, products_without_cublas):
        saved = saved_output(settings, table.__name__)
        if not saved.exists():
            table(settings)
        listed = KERNEL.findall(saved.read_text())
        if not listed:
            return fail(f"{table.__name__} ended before it listed the kernels")
        for name, state in listed:
            launched[name] = launched.get(name, False) or state == "launched"
    missed = [name for name in launched if not launched[name]]
    print(f"{len(launched) - len(missed)} of {len(launched)} kernels were launched")
    without_cublas = USES_CUBLAS not in saved_output(settings, "op_table").read_text()
    if missed and without_cublas and set(missed) <= ONLY_WITH_CUBLAS:
        raise SkippedError(f"cuBLAS is not in use, and {', '.join(missed)} run only with it")
    if missed:
        fail(f"never launched: {', '.join(missed)}")
