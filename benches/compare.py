"""Time anydevice against its peers in one run, at equal threads, and print the ratios."""

import argparse
import itertools
import re
import statistics
import subprocess
import sys
from collections import defaultdict

import anydevice as ad
import kernels
import threadpoolctl
import torch
from timing import duration, race


def import_seconds(module: str) -> float:
    code = f"import time; t = time.perf_counter(); import {module}; print(time.perf_counter() - t)"
    return min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(15))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="run only the cases that match")
    parser.add_argument("--threads", type=int, default=ad.get_num_threads())
    arguments = parser.parse_args()
    ad.set_num_threads(arguments.threads)
    torch.set_num_threads(arguments.threads)
    threadpoolctl.threadpool_limits(arguments.threads)
    torch.manual_seed(0)

    ratios: dict[str, list[float]] = defaultdict(list)
    for case in itertools.chain(kernels.non_matrix(), kernels.products()):
        if not re.search(arguments.pattern, f"{case.group} {case.name}"):
            continue
        times = race(case.jobs)
        ours = times.pop("anydevice")
        peer = min(times, key=times.__getitem__)
        ratios[case.group].append(times[peer] / ours)
        print(
            f"{case.name:<40} {duration(ours):>9}  {peer:<6} {duration(times[peer]):>9}",
            f"{times[peer] / ours:6.2f}x",
            flush=True,
        )
    for group, values in ratios.items():
        print(f"{group}: mean {statistics.geometric_mean(values):.2f}x, least {min(values):.2f}x")
    print(f'select("auto"): {duration(race({"select": ad.select})["select"])}')
    ours, numpys = import_seconds("anydevice"), import_seconds("numpy")
    print(f"import: {duration(ours)}, which is {ours / numpys:.1%} of NumPy's {duration(numpys)}")


if __name__ == "__main__":
    main()
