"""A PostgreSQL server of its own, on a Unix socket in a temporary folder."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

PASSWORD = "s3cret/@%word"


def programs():
    """The folder that holds initdb, or None. Debian keeps it off the path."""
    found = [shutil.which("initdb"), *sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))]
    return next((Path(one).resolve().parent for one in found if one), None)


@contextmanager
def server():
    """Gives the URL, without its password."""
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="pg", dir="/tmp") as name:
        folder = Path(name)
        (folder / "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)

        def run(program, *arguments):
            command = [programs() / program, "-D", folder / "data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, capture_output=True)

        run(
            "initdb",
            "-U",
            "reader",
            "-A",
            "scram-sha-256",
            "--pwfile",
            "password",
            "-E",
            "UTF8",
            "-N",
        )
        options = f"-k {folder} -c listen_addresses= -c fsync=off"
        run("pg_ctl", "-o", options, "-l", "log", "-w", "start")
        try:
            yield f"postgresql://reader@/postgres?host={folder}"
        finally:
            run("pg_ctl", "-m", "immediate", "-w", "stop")
