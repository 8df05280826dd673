"""Runs snippets, each in a warm process of its language or as a shell command, and times them."""

import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PEERS = Path(os.environ.get("PEERS", Path.home() / ".cache/betahat-peers"))
ONCE = 10  # seconds; a longer run is not repeated

# pip compiles what it installs, but uv and an editable install do not.
BYTECODE = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(PEERS / "bytecode")}
# Peers allocate far more than betahat, and fresh pages can triple their time on a virtual machine.
KEEP_MEMORY = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**32)}
# Forked workers that each start BLAS threads get in each other's way.
FORKING = KEEP_MEMORY | {"OPENBLAS_NUM_THREADS": "1"}
PEER_PATH = os.pathsep.join([str(PEERS / "py/bin"), str(PEERS / "r/bin"), os.environ["PATH"]])


class Failed(Exception):
    pass


class Command:
    def __init__(self, **variables):
        self.environment, self.process = os.environ | BYTECODE | variables, None

    def least(self, code, folder, seconds, patience):
        began = time.perf_counter()
        self.start(["sh", "-c", f"({code}) > /dev/null && echo done"], folder)
        self.answer(patience)
        taken = time.perf_counter() - began
        self.stop()
        return taken

    def start(self, command, folder):
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": self.errors}
        self.process = subprocess.Popen(
            command, cwd=folder, env=self.environment, text=True, start_new_session=True, **pipes
        )

    def answer(self, patience):
        if not select.select([self.process.stdout], [], [], patience)[0]:
            self.stop()
            raise TimeoutError
        if not (line := self.process.stdout.readline()):
            self.stop()
            self.errors.seek(0)
            raise Failed(self.errors.read()[-500:])
        return line

    def stop(self):
        """Ends the process, and any that it forked."""
        if self.process and self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()
        self.process = None


class Timer(Command):
    """A timer.py or timer.R, which keeps its packages and the last workload loaded."""

    def __init__(self, *command, **variables):
        super().__init__(**variables)
        self.command = command

    def least(self, code, folder, seconds, patience):
        if not self.process:
            self.start(self.command, folder)
        request = {"folder": str(folder), "code": code, "seconds": seconds}
        print(json.dumps(request), file=self.process.stdin, flush=True)
        return float(self.answer(patience))

    def peak_bytes(self):
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return 1024 * int(status.split("VmHWM:")[1].split()[0])


def betahat_runners(source):
    """For the betahat in this folder of source, on this Python."""
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    return {
        "betahat": Timer(sys.executable, HERE / "timer.py", "betahat", PYTHONPATH=str(source)),
        "command": Command(PATH=path, PYTHONPATH=str(source)),
    }


def peer_runners():
    return {
        "py": Timer(PEERS / "py/bin/python", HERE / "timer.py", "py", **KEEP_MEMORY),
        "adelie": Timer(PEERS / "adelie/bin/python", HERE / "timer.py", "adelie", **KEEP_MEMORY),
        "r": Timer(PEERS / "r/bin/Rscript", HERE / "timer.R", **KEEP_MEMORY),
        "forking r": Timer(PEERS / "r/bin/Rscript", HERE / "timer.R", **FORKING),
        "shell": Command(PATH=PEER_PATH, **KEEP_MEMORY),
    }


def measure(runners, folder, enough, snippet, patience=None):
    """The least seconds of a snippet. A quick one is tried for `enough` seconds, and a slow one
    two to four times. Raises TimeoutError if the first try outlasts `patience`."""
    where, _, code = snippet.partition(": ")
    runner, (setup, _, code) = runners[where], (part.strip() for part in code.rpartition(";;"))
    if setup or isinstance(runner, Timer):
        runner.least(setup, folder, 0, None)
    began, times = time.perf_counter(), []
    while True:
        times.append(runner.least(code, folder, enough / 10, None if times else patience))
        spent = time.perf_counter() - began
        if times[0] > ONCE or (len(times) > 1 and spent > enough * (1 if len(times) > 3 else 3)):
            return min(times)
