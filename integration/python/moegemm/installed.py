"""What the wheel brings from the C build. The package's folder is CMake's install prefix."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

PREFIX = Path(__file__).parent
LIBRARY = PREFIX / "lib/libmoegemm.so"
COMMAND = PREFIX / "bin/moegemm"


def run_command() -> NoReturn:
    """Becomes the `moegemm` command."""
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that.
    os.execv(COMMAND, [COMMAND.name, *sys.argv[1:]])
