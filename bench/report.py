"""Prints measurements as the lines of Markdown tables."""

import rows
from compile_times import Figure
from measuring import Measurement
from rows import Rival, Row

HEADINGS = ["Workload", "skc, ms", "Against", "Its ms", "Ratio", "Target", "Met", "Scratch, MiB"]
OPENCL_HEADING = f"OpenCL, ms (ratio, target {rows.OPENCL_TARGET})"


def print_line(*cells: str) -> None:
    print(
        "| " + " | ".join(cell.replace("|", "/").replace("\n", " ") for cell in cells) + " |",
        flush=True,
    )


def print_headings(*headings: str) -> None:
    print_line(*headings)
    print("|" + "---|" * len(headings))


def time_text(time: float | str) -> str:
    return f"FAILED: {time[:200]}" if isinstance(time, str) else f"{time:#.3g}".rstrip(".")


def verdict(value: float, target: float) -> str:
    return "met" if round(value, 2) <= round(target, 2) else "**missed**"


def comparison(ours: float | str, rival: Rival, theirs: float | str) -> list[str]:
    if isinstance(ours, str) or isinstance(theirs, str):
        return [rival.label, time_text(theirs), "", "", ""]
    judged = (
        [f"{rival.target:.2f}", verdict(ours / theirs, rival.target)] if rival.target else ["", ""]
    )
    return [rival.label, time_text(theirs), f"{ours / theirs:.2f}", *judged]


def opencl_text(result: Measurement) -> str:
    if result.opencl is None:
        return ""
    if isinstance(result.opencl, str) or isinstance(result.ours, str):
        return time_text(result.opencl)
    ratio = result.opencl / result.ours
    return f"{time_text(result.opencl)} ({ratio:.2f}, {verdict(ratio, rows.OPENCL_TARGET)})"


def print_row(row: Row, result: Measurement, with_opencl: bool) -> None:
    """A line for each rival, then one for each schedule of a sweep, fastest first."""
    timed = [
        (rival, result.rivals[rival.label]) for rival in row.rivals if rival.label in result.rivals
    ]
    against = lambda ours: [comparison(ours, *pair) for pair in timed] or [[""] * 5]
    scratch = f"{result.scratch_mib:.0f}" + " **missed**" * (result.scratch_mib > row.scratch_mib)
    first, *others = against(result.ours)
    print_line(
        row.title, time_text(result.ours), *first, scratch, *[opencl_text(result)] * with_opencl
    )
    blanks = [""] * (1 + with_opencl)
    for cells in others:
        print_line("", "", *cells, *blanks)
    for schedule, time in sorted(
        result.schedules.items(), key=lambda item: (isinstance(item[1], str), item[1])
    ):
        print_line(schedule, time_text(time), *against(time)[0], *blanks)


def print_figure(figure: Figure) -> None:
    what, measured, target, unit = figure
    print_line(what, f"{measured:.3g} {unit}", f"{target} {unit}", verdict(measured, target))
