"""The output of a run, which goes to the terminal and to the log."""

import textwrap
from dataclasses import dataclass
from typing import Literal, TextIO

from .protocol import NO_TORCH_GPU

Verdict = Literal["passed", "failed", "skipped"]


@dataclass(frozen=True)
class Outcome:
    name: str
    verdict: Verdict
    # The check's first failure, or why it was skipped.
    detail: str = ""
    seconds: float = 0

    def lacked_torchs_gpu(self) -> bool:
        return self.verdict == "skipped" and self.detail.startswith(NO_TORCH_GPU)


class Report:
    def __init__(self, log: TextIO) -> None:
        self.log = log
        self.outcomes: list[Outcome] = []
        self.headlines: list[str] = []

    def say(self, line: str) -> None:
        print(line, file=self.log, flush=True)
        print(line, flush=True)

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        detail = f": {outcome.detail}" if outcome.detail else ""
        self.say(f"  {outcome.verdict} in {outcome.seconds:.0f} s{detail}")

    def having(self, verdict: Verdict) -> list[Outcome]:
        return [outcome for outcome in self.outcomes if outcome.verdict == verdict]

    def finish(self) -> int:
        """Prints the report, and gives the exit status."""
        self.say(f"\nReport, to paste into an issue (the whole output is in {self.log.name})")
        for line in self.headlines:
            self.say(f"  {line}")
        passed, failed, skipped = map(self.having, ("passed", "failed", "skipped"))
        groups: dict[str, list[str]] = {}
        for outcome in self.outcomes:
            label = outcome.verdict + (f" ({outcome.detail[:100]})" if outcome.detail else "")
            groups.setdefault(label, []).append(outcome.name)
        for label, names in groups.items():
            self.say(textwrap.fill(f"{label}: {', '.join(names)}", 140, subsequent_indent="  "))
        status = 0
        if failed:
            self.say(f"First failure: {failed[0].name}: {failed[0].detail}")
            status = 1
        elif lacking := [outcome for outcome in skipped if outcome.lacked_torchs_gpu()]:
            self.say(f"Incomplete: {lacking[0].detail}")
            status = 2
        elif not passed:
            self.say("Incomplete: every check was skipped")
            status = 2
        self.say(f"{len(passed)} passed, {len(failed)} failed, {len(skipped)} skipped")
        return status
