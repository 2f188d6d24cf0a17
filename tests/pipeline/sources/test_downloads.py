"""Links, against a server of our own. Other addresses are only ever judged, never connected to."""

import socket
import time
from email.utils import formatdate
from ipaddress import IPv4Address
from pathlib import Path

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bootcomp_models.images import png_bytes
from bootcomp_pipeline.sources import downloading
from bootcomp_pipeline.sources.addresses import Refused, host_named, is_public, require_allowed
from tests.pictures import product
from tests.web import website

PICTURE = png_bytes(product(0))


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setattr(downloading, "_FIRST_PAUSE_SECONDS", 0.01)
    with website() as site:
        yield site


@pytest.fixture
def fetch(tmp_path):
    def fetch(*links, allowed=("127.0.0.1",)):
        files = {str(tmp_path / str(n)): link for n, link in enumerate(links)}
        failures = downloading.download_missing(files, allowed)
        return [failures.get(file) or Path(file).read_bytes() for file in files]

    return fetch


@pytest.mark.parametrize(
    "address",
    ["10.1.2.3", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0", "224.0.0.1", "::1", "fd00::1", "fec0::1"],
)
def test_addresses_of_the_users_own_network_are_not_public(address):
    assert not is_public(address)
    assert is_public("93.184.216.34")


@given(st.ip_addresses(v=4) | st.ip_addresses(network="10.0.0.0/8") | st.just(IPv4Address("127.0.0.1")))
def test_an_address_is_judged_the_same_inside_an_ipv6_one(address):
    assert {is_public(f"{prefix}{address}") for prefix in ("::ffff:", "64:ff9b::")} == {is_public(str(address))}


def test_a_name_is_refused_if_any_of_its_addresses_is_private(monkeypatch):
    answers = [(0, 0, 0, "", (address, 0)) for address in ("93.184.216.34", "10.0.0.1")]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: answers)
    with pytest.raises(Refused, match=r"cdn\.example is private"):
        require_allowed(httpx.URL("https://CDN.example/a.jpg"), ())
    require_allowed(httpx.URL("https://CDN.example/a.jpg"), [host_named("cdn.EXAMPLE:8443")])


def test_loopback_gets_no_request_unless_it_is_allowed_by_that_name(site, fetch):
    link = site.link("/a", PICTURE)
    assert "--allow-host" in fetch(link, allowed=())[0]
    moved = site.link("/moved", lambda request: request.answer(302, Location=link.replace("127.0.0.1", "localhost")))
    assert "localhost is private" in fetch(moved)[0]
    assert site.asked == {"/moved": 1}


def test_a_name_that_changes_its_address_after_the_check_gets_no_request(site, fetch, monkeypatch):
    monkeypatch.setattr(downloading, "require_allowed", lambda *_: None)
    assert "is private" in fetch(site.link("/a", PICTURE), allowed=())[0]
    assert not site.asked


def test_each_kind_of_bad_link_has_its_reason_and_only_passing_faults_are_retried(site, fetch, monkeypatch):
    monkeypatch.setattr(downloading, "SILENT_SECONDS", 1.0)
    pages = {
        "/moved": lambda request: request.answer(301, Location="/good"),
        "/busy": lambda request: request.answer(500),
        "/page": b"<html>Sorry</html>",
        "/huge": lambda request: request.answer(200, PICTURE, Content_Length=2**27),
        "/loop": lambda request: request.answer(302, Location="/loop"),
        "/ftp": lambda request: request.answer(302, Location="ftp://127.0.0.1/a"),
        "/silent": lambda _: time.sleep(1.5),
    }
    good, *reasons = fetch(
        *(site.link(*each) for each in pages.items()), site.link("/gone"), site.link("/good", PICTURE) + "\0"
    )
    assert good == PICTURE
    expected = ["500", "not a JPEG", "larger than 64 MiB", "redirected", "only http", "silent", "404", "not a valid"]
    assert [word in reason for word, reason in zip(expected, reasons, strict=True)] == [True] * 8, reasons
    assert [site.asked[path] for path in ("/busy", "/silent", "/gone", "/page")] == [3, 3, 1, 1]


@pytest.mark.parametrize("header", [lambda: "1", lambda: formatdate(time.time() + 2, usegmt=True)])
def test_retry_after_is_waited_for(site, fetch, header):
    times = []

    def limited(request):
        times.append(time.monotonic())
        request.answer(200, PICTURE) if times[1:] else request.answer(429, Retry_After=header())

    assert fetch(site.link("/a", limited)) == [PICTURE]
    assert times[1] - times[0] >= 0.9


def test_a_server_that_asks_for_a_long_pause_or_never_answers_well_is_left_alone(site, fetch):
    assert "long pause" in fetch(site.link("/a", lambda request: request.answer(503, Retry_After=3600)))[0]
    assert site.asked.pop("/a") == 1
    reasons = fetch(*(site.link(f"/{n}", lambda request: request.answer(502)) for n in range(400)))
    assert "stopped answering" in reasons[-1]
    assert site.asked.total() < 300
