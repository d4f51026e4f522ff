"""The result of one test, in the form that every suite reports."""

from dataclasses import dataclass

from harness import Failure

PASSED, FAILED, SKIPPED = "passed", "failed", "skipped"


@dataclass
class Outcome:
    name: str
    status: str
    detail: str = ""


class Skip(Exception):
    """The test cannot run here; the argument says why."""


def attempt(name, test, *arguments):
    try:
        test(*arguments)
    except Skip as reason:
        return Outcome(name, SKIPPED, str(reason))
    except (Failure, OSError) as failure:
        return Outcome(name, FAILED, str(failure))
    return Outcome(name, PASSED)
