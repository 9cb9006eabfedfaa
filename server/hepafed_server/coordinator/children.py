"""The service's child processes. Each is forked, so it starts at once, and ends with its parent."""

import multiprocessing
import os
import signal
import threading
from collections.abc import Callable
from multiprocessing.process import BaseProcess


def forked(work: Callable[[], None]) -> BaseProcess:
    def orphaned() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()  # It returns even if the parent is killed outright.
        os._exit(0)

    def child() -> None:
        os.setpgrp()  # Ctrl-C is for the parent, which then ends this process.
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        threading.Thread(target=orphaned, daemon=True).start()
        work()

    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    return process


def end(process: BaseProcess) -> None:
    """A child has nothing to save that is not on disk already."""
    process.kill()
    process.join()
