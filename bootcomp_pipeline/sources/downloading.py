"""Fetches the pictures that sources link to, once each."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any

import httpx
from tqdm import tqdm

from bootcomp_models.errors import UnreadableImage
from bootcomp_models.files.atomic import write_whole
from bootcomp_models.images import opened
from bootcomp_pipeline.sources.addresses import Refused, host_named, require_allowed, require_public

MOST_PICTURE_BYTES, MOST_FEED_BYTES = 64 * 2**20, 2**30
SILENT_SECONDS, WHOLE_SECONDS, LONGEST_WAIT_SECONDS = 15.0, 120.0, 60.0

_AT_ONCE, _TRIES, _REDIRECTS = 32, 3, 5
_FIRST_PAUSE_SECONDS = 0.5
_FAILURES_OF_A_DEAD_HOST = 200  # in a row. Waiting for each of its other links would take hours.
_PASSING = (408, 425, 429, 500, 502, 503, 504)


@dataclass
class _Host:
    quiet_until: float = 0.0
    failures: int = 0


def _retry_after(text: str) -> float:
    """In seconds. The header holds those, or a date."""
    with suppress(ValueError, OverflowError):
        return float(int(text)) if text.isdigit() else parsedate_to_datetime(text).timestamp() - time.time()
    return 0.0


class Downloader:
    def __init__(self, allowed_hosts: Collection[str]) -> None:
        self._allowed, self._hosts = {*map(host_named, allowed_hosts)}, defaultdict[str, _Host](_Host)
        self._closed = threading.Event()
        self._client = httpx.Client(
            timeout=SILENT_SECONDS,
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=_AT_ONCE),
            headers={
                "User-Agent": "BootComp",
                "Accept-Encoding": "identity",
            },  # so that the size limit is on real bytes
        )

    def close(self) -> None:
        self._closed.set()
        self._client.close()

    def _peer_check(self, url: httpx.URL) -> Callable[[str, dict[str, Any]], None]:
        """A name may give another address when it is looked up again, so that is checked before anything is sent."""
        is_direct = False  # and not through a proxy

        def trace(event: str, facts: dict[str, Any]) -> None:
            nonlocal is_direct
            if event.endswith("connect_tcp.started"):
                is_direct = facts["host"] == url.raw_host.decode()
            elif event.endswith("connect_tcp.complete") and is_direct and url.host not in self._allowed:
                try:
                    require_public(url.host, facts["return_value"].get_extra_info("server_addr")[0])
                except Refused:
                    facts["return_value"].close()
                    raise

        return trace

    def _body(self, response: httpx.Response, most_bytes: int) -> bytes:
        body, deadline = bytearray(), time.monotonic() + WHOLE_SECONDS * most_bytes / MOST_PICTURE_BYTES
        stated = int(response.headers.get("Content-Length", 0))
        for chunk in response.iter_raw():
            body += chunk
            if max(stated, len(body)) > most_bytes:
                raise Refused(f"it is larger than {most_bytes // 2**20} MiB")
            if time.monotonic() > deadline:
                raise Refused("its server sends it too slowly")
        return bytes(body)

    def _get(self, url: httpx.URL, most_bytes: int) -> bytes:
        """Follows redirects itself, since httpx would read their bodies without a limit."""
        for _ in range(_REDIRECTS + 1):
            require_allowed(url, self._allowed)
            with self._client.stream("GET", url, extensions={"trace": self._peer_check(url)}) as response:
                if not response.next_request:
                    return self._body(response.raise_for_status(), most_bytes)
                url = response.next_request.url
        raise Refused(f"it is redirected more than {_REDIRECTS} times")

    def _with_retries(self, url: httpx.URL, most_bytes: int) -> bytes:
        host, reason = self._hosts[url.netloc.decode()], "its server has stopped answering"
        for attempt in range(_TRIES):
            if (wait := host.quiet_until - time.monotonic()) > LONGEST_WAIT_SECONDS:
                raise Refused("its server asks for a long pause; run again later")
            pause = max(wait, attempt * attempt * _FIRST_PAUSE_SECONDS)
            if host.failures >= _FAILURES_OF_A_DEAD_HOST or self._closed.wait(pause):
                break
            try:
                body, host.failures = self._get(url, most_bytes), 0
                return body
            except httpx.HTTPStatusError as error:
                status, asked = error.response.status_code, _retry_after(error.response.headers.get("Retry-After", ""))
                reason = f"its server answered {status} {httpx.codes.get_reason_phrase(status)}".strip()
                if status not in _PASSING:
                    host.failures = 0
                    break
                host.quiet_until = max(host.quiet_until, time.monotonic() + asked)
            except httpx.TimeoutException:
                reason = f"its server was silent for {SILENT_SECONDS:g} seconds"
            except (httpx.HTTPError, OSError) as error:
                reason = f"its server cannot be reached ({error})"
            host.failures += 1
        raise Refused(reason)

    def __call__(self, url: str, most_bytes: int = MOST_PICTURE_BYTES) -> bytes:
        """Raises `Refused` with the reason."""
        try:
            return self._with_retries(httpx.URL(url), most_bytes)
        except httpx.InvalidURL, ValueError:
            raise Refused("it is not a valid link, or leads to none") from None


def download_missing(links: Mapping[str, str], allowed_hosts: Collection[str]) -> dict[str, str]:
    """`links` has the link behind each file. Returns why each file that is still missing could not be had."""
    if not (missing := [file for file in links if not Path(file).exists()]):
        return {}

    def fetch(file: str) -> str | None:
        try:
            with opened(data := download(links[file])):  # an error page must not be kept as the picture
                pass
        except (Refused, UnreadableImage) as error:
            return str(error)
        write_whole(Path(file), data)
        return None

    with ThreadPoolExecutor(_AT_ONCE) as pool, closing(download := Downloader(allowed_hosts)):
        reasons = tqdm(pool.map(fetch, missing), "downloading", len(missing), unit="picture", delay=1)
        return {file: reason for reason, file in zip(reasons, missing, strict=True) if reason}
