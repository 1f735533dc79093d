"""The `rankwise` command."""

import signal
import sys
from typing import NoReturn

from rankwise import _native


def main() -> NoReturn:
    # Python's handler would only set a flag, which nothing reads until the command has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # Python ignores this one, and the ranks would inherit that.
    if hasattr(signal, "SIGXFSZ"):
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    again = [sys.executable, "-P", "-m", "rankwise"]
    sys.exit(_native.command(again, ["rankwise", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
