"""A web server of the tests' own, on loopback."""

import threading
import time
from collections import Counter
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Site(ThreadingHTTPServer):
    """`pages` has each path's bytes, or a function that answers for it. `asked` counts the requests."""

    request_queue_size = 128

    def __init__(self, latency):
        super().__init__(("127.0.0.1", 0), Handler)
        self.pages, self.asked, self.latency = {}, Counter(), latency

    def link(self, path, content=None):
        if content is not None:
            self.pages[path] = content
        return f"http://127.0.0.1:{self.server_port}{path}"


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        self.server.asked[self.path] += 1
        time.sleep(self.server.latency)
        page = self.server.pages.get(self.path)
        with suppress(ConnectionError):
            page(self) if callable(page) else self.answer(200, page) if page else self.answer(404)

    def log_message(self, *_):
        pass


@contextmanager
def website(latency=0.0):
    with Site(latency) as site:
        threading.Thread(target=site.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield site
        finally:
            site.shutdown()
