"""The `skc` command: the compiler that the package carries."""

import os
import sys

from sk.cache import SKC


def main() -> None:
    os.execv(SKC, ["skc", *sys.argv[1:]])


if __name__ == "__main__":
    main()
