"""A temporary PostgreSQL server on the loopback interface, run from the installed programs."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

PASSWORD = "pg-secret-7Qx"


def find_bin_directory():
    """Return the directory that contains `initdb`, which Debian does not put on PATH, or None."""
    initdb_path = shutil.which("initdb")
    candidates = (
        [Path(initdb_path).resolve()] if initdb_path else sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    )
    return candidates[-1].parent if candidates else None


def find_free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Postgres:
    def __init__(self):
        self.bin_directory = find_bin_directory()
        self.directory = Path(tempfile.mkdtemp(prefix="graftwood-postgres-"))
        self.port = find_free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
        (self.directory / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.directory, self._user)
        self._run_program(
            "initdb", "-U", "graftwood", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-sync"
        )

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.directory)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync=off -c max_connections=200"
        self._run_program("pg_ctl", "start", "--wait", "-l", "log", "-o", options)

    def stop(self):
        """Stop immediately, without a checkpoint, as in a crash."""
        if (self.directory / "data" / "postmaster.pid").exists():
            self._run_program("pg_ctl", "stop", "--wait", "-m", "immediate")

    @contextmanager
    def freeze(self):
        """Suspend the server's processes. The kernel still accepts connections and packets for them."""
        postmaster = psutil.Process(int((self.directory / "data" / "postmaster.pid").read_text().split()[0]))
        postmaster.suspend()
        processes = [postmaster, *postmaster.children()]
        try:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()
            yield
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def create_database(self, options=""):
        name = f"test_{secrets.token_hex(4)}"
        with psycopg.connect(self._build_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} {options}")
        return self._build_url(name)

    def _build_url(self, database):
        return f"postgresql://graftwood:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def _run_program(self, program, *arguments):
        command = [self.bin_directory / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self.directory, user=self._user, check=True, stdout=subprocess.DEVNULL)
