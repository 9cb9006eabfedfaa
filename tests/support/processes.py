"""The product's commands, in this process or in processes of their own."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import psutil
from typer.testing import CliRunner

from hepafed.cli import app

LOCAL = {
    "NO_PROXY": "localhost,127.0.0.1",
    "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
}


def hepafed(*arguments, typed=None):
    """A command in this process. It returns what it printed, or raises its HepafedError."""
    result = CliRunner().invoke(app, list(map(str, arguments)), typed, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def until(condition, what, seconds=150, every=0.02):
    """Polls. It is the only way that a test waits for another process."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(every)
    return found


class Processes:
    """Named processes, which are all killed at the end. Their logs go to `root`."""

    def __init__(self, root):
        self.root, self.processes = Path(root), {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for name in list(self.processes):
            self.kill(name, family=True)

    def spawn(self, name, command, environment=None):
        """A process of its own, whose output goes to `self.log(name)`."""
        with (self.root / f"{name}.log").open("ab") as log:
            self.processes[name] = subprocess.Popen(
                list(map(str, command)),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env=os.environ | LOCAL | (environment or {}),
            )
        return self.processes[name]

    def command(self, name, *arguments, first="", environment=None):
        """`first` is Python to run before the command, to plant a fault."""
        script = f"{first}\nfrom hepafed.cli import main\nmain()"
        return self.spawn(name, [sys.executable, "-c", script, *arguments], environment)

    def kill(self, name, *, family=False):
        """kill -9."""
        process = self.processes.pop(name)
        children = psutil.Process(process.pid).children(True) if process.poll() is None else []
        process.kill()
        for child in children if family else ():
            with suppress(psutil.NoSuchProcess):
                child.kill()
        process.wait()

    def log(self, name):
        return (self.root / f"{name}.log").read_text()
