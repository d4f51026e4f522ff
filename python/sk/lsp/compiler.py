"""Runs skc on an editor's unsaved text, and reads its messages."""

import asyncio
import dataclasses
import re

from sk.cache import SKC

_MESSAGE = re.compile(r"^(?:skc|(.+?):(\d+):(\d+)): (error|warning|note): (.*)")
_MARKS = re.compile(r" *(\^~*)")
_DECISION = re.compile(r"(\S.*?):(\d+): (.*)")


@dataclasses.dataclass
class Message:
    """Lines and columns count from 1, columns in bytes. `path` is None where there is no place."""

    path: str | None
    line: int
    column: int
    severity: str
    text: str
    length: int = 1
    notes: list["Message"] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Decision:
    path: str
    line: int
    lines: list[str]


async def run(path: str, text: str, options: list[str], folder: str | None) -> tuple[str, str]:
    """Standard output and standard error. Cancelling it stops the compiler."""
    pipe = asyncio.subprocess.PIPE
    words = [*options, "--color=never", "--stdin", "--", path]
    process = await asyncio.create_subprocess_exec(
        SKC, *words, stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder
    )
    try:
        output, errors = await process.communicate(text.encode(errors="replace"))
    finally:
        if process.returncode is None:
            process.kill()
    return output.decode(errors="replace"), errors.decode(errors="replace")


def read_messages(errors: str) -> list[Message]:
    """A message with a place is followed by its line of source, and by marks under that."""
    messages: list[Message] = []
    lines = iter(errors.split("\n"))
    for line in lines:
        if not (match := _MESSAGE.match(line)):
            continue
        message = Message(match[1], int(match[2] or 1), int(match[3] or 1), match[4], match[5])
        if message.path:
            next(lines, "")
            if marks := _MARKS.match(next(lines, "")):
                message.length = len(marks[1])
        (messages[-1].notes if message.severity == "note" and messages else messages).append(
            message
        )
    return messages


def read_decisions(report: str) -> list[Decision]:
    """--explain gives `FILE:LINE: text`, and indents the lines that continue it."""
    decisions: list[Decision] = []
    for line in report.split("\n"):
        if match := _DECISION.fullmatch(line):
            decisions.append(Decision(match[1], int(match[2]), [match[3]]))
        elif line.startswith((" ", "\t")) and decisions:
            decisions[-1].lines.append(line.strip())
    return decisions
