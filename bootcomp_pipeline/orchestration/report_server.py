"""Serves the reports beside the Dagster UI, whose pages a browser does not allow to link to files."""

import threading
from functools import partial
from http import HTTPStatus
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

from bootcomp_pipeline.project.project import Project


class _Handler(SimpleHTTPRequestHandler):
    def list_directory(self, path: object) -> None:
        """A report is found only by its key."""
        self.send_error(HTTPStatus.NOT_FOUND)

    def log_message(self, format: str, *arguments: object) -> None:
        """The UI's log is busy enough."""


def report_url(project: Project, key: str) -> str:
    return f"http://127.0.0.1:{project.settings.automation.report_port}/{key}/report.html"


def serve_reports(project: Project) -> None:
    """In the background, until the process ends."""
    handler = partial(_Handler, directory=str(project.data / "reports"))
    server = ThreadingHTTPServer(("127.0.0.1", project.settings.automation.report_port), handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
