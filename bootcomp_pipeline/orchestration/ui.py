"""`bootcomp ui`: Dagster's UI and daemon, reloaded when the settings change, with the reports served beside it."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from bootcomp_models.errors import BootCompError
from bootcomp_pipeline.assets.catalog import ASSETS
from bootcomp_pipeline.orchestration.instance import open_instance
from bootcomp_pipeline.project.project import VARIABLE, Project
from bootcomp_pipeline.project.weights import Weights

_LOOPBACK = "127.0.0.1"


class _Reports(SimpleHTTPRequestHandler):
    """A browser does not let the UI's pages link to files."""

    def list_directory(self, path: object) -> None:
        """A report is found only by its key."""
        self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *arguments: object) -> None:
        """The UI's log is busy enough."""


def _fixed_at_load(project: Project) -> object:
    """All that Dagster's definitions are built from."""
    weights, settings = Weights(project, download=False), project.settings
    versions = [kind(weights).code_version for kind in ASSETS.values()]
    return versions, settings.corpus.shards, settings.tau, settings.automation.scan_seconds


def _reload(port: int) -> None:
    query = json.dumps({"query": "mutation { reloadWorkspace { __typename } }"})
    with closing(HTTPConnection(_LOOPBACK, port, timeout=300)) as connection:
        connection.request("POST", "/graphql", query, {"Content-Type": "application/json"})
        connection.getresponse().read()


def serve(project: Project, port: int, say: Callable[[str], None]) -> int:
    """Returns Dagster's exit status."""
    with open_instance(project):
        variables = {VARIABLE: str(project.root), "DAGSTER_HOME": str(project.dagster_home)}
    try:
        handler = partial(_Reports, directory=str(project.data / "reports"))
        reports = ThreadingHTTPServer((_LOOPBACK, project.settings.automation.report_port), handler)
        threading.Thread(target=reports.serve_forever, daemon=True).start()
    except OSError as error:
        say(f"Links to reports will not open: automation.report_port cannot be used ({error.strerror}).")
    environment = {"DAGSTER_SENSOR_GRPC_TIMEOUT_SECONDS": "3600", **os.environ, **variables}  # listing may take minutes
    command = [
        sys.executable,
        "-m",
        "dagster",
        "dev",
        f"--host={_LOOPBACK}",
        f"--port={port}",
        "--workspace=workspace.yaml",
    ]
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job inherits it ignored, and would pass that on
    loaded = _fixed_at_load(project)
    with subprocess.Popen(command, cwd=project.root, env=environment) as server:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: server.send_signal(signal.SIGINT))
        while server.poll() is None:
            # Settings with a mistake leave the old definitions standing, and the sensors say what is wrong.
            with suppress(BootCompError, OSError, HTTPException):
                if (now := _fixed_at_load(Project.open(project.root))) != loaded:
                    _reload(port)
                    loaded = now
            time.sleep(1)
    return server.returncode
