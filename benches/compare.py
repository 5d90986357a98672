"""Time anydevice against its peers in one run, at equal threads, and print the ratios."""

import argparse
import itertools
import re
import statistics
from collections import defaultdict

import anydevice as ad
import calls
import kernels
import overheads
import threadpoolctl
import torch
from timing import duration, race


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
    for case in itertools.chain(kernels.non_matrix(), kernels.products(), calls.cases()):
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
    for name, figure in overheads.measure():
        print(f"{name}: {figure}")


if __name__ == "__main__":
    main()
