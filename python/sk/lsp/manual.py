"""What the language's manual, which the package carries, says of a built-in function."""

import re
from pathlib import Path

_MANUAL = Path(__file__).with_name("language.md")


def describe_builtin(name: str) -> str | None:
    """The row of a table that is about it, or else the first sentence that speaks of it."""
    text = re.sub(r"\[([^][]*)\]\(\S*\.md\S*\)", r"\1", _MANUAL.read_text("utf-8"))
    for cell, meaning in re.findall(r"^\| (`.*?`) \| (.*) \|$", text, re.M):
        if re.search(rf"[`.]{name}\(", cell):
            return f"{cell}: {meaning}"
        if re.fullmatch(r"`[\w ]+`", cell) and name in cell.strip("`").split():
            return meaning
    prose = re.sub(r"^```.*?^```|^[|#][^\n]*", "", text, flags=re.M | re.S)
    sentences = re.split(r"(?<=\.)\s+|\n\n|\n- ", prose)
    found = next((each for each in sentences if re.search(rf"`{name}[(`]", each)), None)
    return found and " ".join(found.lstrip("- ").split())
