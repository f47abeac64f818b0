"""A runtime's HTTP server in a process of its own, on the loopback interface."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import suppress

START_SECONDS = 600


class Server:
    def __init__(self, stack, log, ready_line, words, variables):
        """`words` follow `python -m`. It ends with `stack`, and prints its log after a failure."""
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port, self.log, self.ready_line = free.getsockname()[1], log, ready_line
        self.process = subprocess.Popen(
            [sys.executable, "-m", *words, "--host", "127.0.0.1", "--port", str(self.port)],
            env=os.environ | {"MOEGEMM_PRECISION": "fastest"} | variables,
            stdout=stack.enter_context(log.open("w")),
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        stack.push(self._stop)

    def _stop(self, failure, *_):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
        if failure:
            print(f"{self.log.name}:\n{self.log.read_text()}")

    def post(self, path, body, **headers):
        deadline = time.monotonic() + START_SECONDS
        while self.ready_line not in self.log.read_text():
            assert self.process.poll() is None, f"the server ended; see {self.log.name}"
            assert time.monotonic() < deadline, f"the server is not ready; see {self.log.name}"
            time.sleep(0.5)
        request = urllib.request.Request(
            f"http://127.0.0.1:{self.port}/{path}",
            json.dumps(body).encode(),
            {"Content-Type": "application/json"} | headers,
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
            return json.load(reply)
