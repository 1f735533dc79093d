"""The `rankwise` command."""

import signal
import sys
from typing import NoReturn

from rankwise import _native


def main() -> NoReturn:
    # Python's handler would only set a flag, which nothing reads until the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.command(["rankwise", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
