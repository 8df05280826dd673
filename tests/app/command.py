import os
import subprocess
import sys
from contextlib import contextmanager


@contextmanager
def running(temporary, *arguments):
    """`betahat open` and its link, with its temporary files in the folder given."""
    command = [sys.executable, "-m", "betahat", "open", *arguments, "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"TMPDIR": str(temporary)}, **pipes) as process:
        try:
            yield process, process.stdout.readline().strip()
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()
