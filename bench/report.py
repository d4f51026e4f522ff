"""Prints one line for each measurement, and a summary of those that need attention."""

import collections
import math

from builds import Built
from measuring import Timing
from rows import Row
from workers import Failure

NOTICEABLE = 1.05
FIRST_RESULT_SECONDS = 5
REASON_LENGTH = 160

Answer = Timing | Failure
Launches = dict[str, list[float]] | Failure


def number(value: float) -> str:
    return f"{value:#.3g}".rstrip(".") if value < 1000 else f"{value:.0f}"


def trouble(answer: Answer) -> str:
    if isinstance(answer, Failure):
        return f"FAILED: {answer.reason[:REASON_LENGTH]}"
    return f"WRONG: {answer.wrong}" if answer.wrong else ""


def time_of(answer: Answer) -> float:
    return answer.milliseconds if isinstance(answer, Timing) else math.inf


def launches_text(launches: Launches) -> str:
    if isinstance(launches, Failure):
        return trouble(launches)
    times = lambda count: f" ({count} x)" if count > 1 else ""
    return ", ".join(f"{name} {number(sum(t))}{times(len(t))}" for name, t in launches.items())


class Report:
    def __init__(self, before: dict[str, float], margin: float) -> None:
        self.before, self.margin = before, margin
        self.times: dict[str, float] = {}
        self.notes: dict[str, list[str]] = collections.defaultdict(list)
        self.devices: set[str] = set()

    def peer_cell(self, ours: float, name: str, theirs: Answer) -> str:
        if isinstance(theirs, Failure):
            return f"{name} {trouble(theirs)}"
        if theirs.missing:
            return f"{name} skipped (no {theirs.missing})"
        if math.isnan(ours):
            return f"{name} {trouble(theirs) or 'right'}"
        ratio = f"{ours / theirs.milliseconds:.2f} x {name} ({number(theirs.milliseconds)})"
        return f"{ratio} which is {trouble(theirs)}" if theirs.wrong else ratio

    def verdict(self, row: Row, ours: float, peers: dict[str, Answer]) -> str:
        if not row.target:
            return ""
        limit, name = row.target
        ratio = ours / (1 if name == "ms" else time_of(peers[name]) if name in peers else math.nan)
        if not ratio > 0:
            return ""
        if round(ratio, 2) > round(limit, 2):
            self.notes["missed"].append(row.name)
            return f"MISSED {limit:.3g}"
        return f"met {limit:.3g}"

    def change(self, row: Row, ours: float) -> str:
        if row.name not in self.before or math.isnan(ours):
            return ""
        ratio = ours / self.before[row.name]
        if round(ratio, 2) > self.margin:
            self.notes["slower than before"].append(row.name)
            return f"SLOWER {ratio:.2f} x before"
        return f"{ratio:.2f} x before"

    def print_line(self, label: str, answer: Answer, cells: list[str]) -> None:
        if isinstance(answer, Timing):
            self.devices.add(answer.device)
            is_timed = not math.isnan(answer.milliseconds)
            time = f"{number(answer.milliseconds):>7} ms" if is_timed else ""
            scratch = f"scratch {answer.scratch_mib:.0f} MiB" * (answer.scratch_mib >= 1)
            cells = [time or "right" * (not answer.wrong), *cells, scratch]
        print(f"{label:24}", "  ".join(filter(None, [*cells, trouble(answer)])), flush=True)

    def print_row(
        self,
        row: Row,
        ours: dict[str, Answer],
        peers: dict[str, Answer],
        launches: dict[str, Launches],
    ) -> None:
        """The compiler's own choice, then each schedule of a sweep, fastest first."""
        if any(map(trouble, [*ours.values(), *peers.values()])):
            self.notes["wrong or failed"].append(row.name)
        default = time_of(ours[""])
        for schedule in ["", *sorted(row.schedules[1:], key=lambda s: time_of(ours[s]))]:
            time, cells = time_of(ours[schedule]), []
            if not schedule and time != math.inf:
                cells = [self.peer_cell(time, *peer) for peer in peers.items()]
                if not trouble(ours[""]):
                    cells += [self.verdict(row, time, peers), self.change(row, time)]
                    self.times |= {row.name: time} if time > 0 else {}
            elif time + default < math.inf:
                cells = [f"{time / default:.2f} x default"]
            self.print_line(f"  {schedule}" if schedule else row.name, ours[schedule], cells)
            if schedule in launches:
                print(f"    {launches_text(launches[schedule])}")
        if any(
            NOTICEABLE * time_of(a) < default < math.inf for a in ours.values() if not trouble(a)
        ):
            self.notes["a schedule beats the default"].append(row.name)

    def print_first_result(self, row: Row, built: Built | Failure, call: float | Failure) -> None:
        if isinstance(built, Failure) or isinstance(call, Failure):
            self.notes["wrong or failed"].append(row.name)
            print(f"{row.name:24}", *(trouble(f) for f in (built, call) if isinstance(f, Failure)))
            return
        total = built.seconds + call
        parts = f"build {built.seconds:.2f} + first call {call:.2f}"
        if total > FIRST_RESULT_SECONDS:
            self.notes["missed"].append(row.name)
        verdict = "MISSED" if total > FIRST_RESULT_SECONDS else "met"
        print(f"{row.name:24} {total:5.2f} s = {parts}  {verdict} {FIRST_RESULT_SECONDS}")

    def finish(self) -> bool:
        """Returns whether everything ran and gave the right result."""
        for device in self.devices:
            print(f"on {device}")
        for what, names in self.notes.items():
            print(f"{what} ({len(names)}): {' '.join(names)}")
        return "wrong or failed" not in self.notes
