"""Gives every run the same standard input."""

import contextlib
import os
import threading
from pathlib import Path
from typing import IO


class Input:
    """Ours is read only as far as a run asks for it, since it may never end."""

    def __init__(self, spool: Path) -> None:
        self._spool, self._reading = spool, threading.Lock()
        spool.touch()

    def _more(self, have: int) -> bool:
        with self._reading:
            if self._spool.stat().st_size == have and not os.isatty(0):
                data = os.read(0, 1 << 16)
                with self._spool.open("ab") as file:
                    file.write(data)
            return self._spool.stat().st_size > have

    def feed(self, pipe: IO[bytes]) -> None:
        def copy() -> None:
            # The run can end, and close the pipe, at any moment.
            with contextlib.suppress(OSError, ValueError), pipe, self._spool.open("rb") as spool:
                while (data := spool.read(1 << 16)) or self._more(spool.tell()):
                    pipe.write(data)

        threading.Thread(target=copy, daemon=True).start()
