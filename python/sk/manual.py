"""The text that help() shows."""

import textwrap
from collections.abc import Iterable


def describe(signature: str, comment: str | None) -> str:
    return f"{signature}\n{textwrap.indent(comment, '    ')}" if comment else signature


def contents(routines: Iterable[object]) -> str:
    return "\n\n".join(str(routine.__doc__) for routine in routines)
