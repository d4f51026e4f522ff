"""What the language's manual, which the package carries, says of a built-in function."""

import re
from pathlib import Path

_MANUAL = Path(__file__).with_name("language.md")


def describe_builtin(name: str) -> str | None:
    """The first row of a table whose first cell has the name as a call, or in a list of names."""
    for cell, meaning in re.findall(r"^\| (`.*?`) \| (.*) \|$", _MANUAL.read_text("utf-8"), re.M):
        if re.search(rf"[`.]{name}\(", cell):
            return f"{cell}: {meaning}"
        if re.fullmatch(r"`[\w ]+`", cell) and name in cell.strip("`").split():
            return re.sub(r"\[(.*?)\]\(.*?\)", r"\1", meaning)
    return None
