"""Which links may be followed. A feed is someone else's text, so it must not reach into the user's own network."""

import socket
from collections.abc import Collection
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

import httpx

from bootcomp_models.errors import BootCompError

_HOLDING_IPV4 = [*map(IPv6Network, ("::/96", "::ffff:0:0/96", "64:ff9b::/96"))]


class Refused(BootCompError):
    """A link that will not give a picture, however often it is tried now."""


def is_public(text: str) -> bool:
    address = ip_address(text)
    if isinstance(address, IPv6Address):
        if address.is_site_local:
            return False
        if any(address in network for network in _HOLDING_IPV4):
            address = IPv4Address(address.packed[-4:])
    return address.is_global and not address.is_multicast


def host_named(typed: str) -> str:
    """From what a user types after --allow-host, which may be a whole link."""
    is_bare_ipv6 = typed.count(":") > 1 and {*typed}.isdisjoint("[/")
    try:
        host = httpx.URL(typed if "://" in typed else f"http://[{typed}]" if is_bare_ipv6 else f"http://{typed}").host
    except httpx.InvalidURL, UnicodeError:
        host = ""
    if not host:
        raise BootCompError(f"--allow-host takes a host's name or address, such as cdn.internal, not '{typed}'.")
    return host


def require_public(host: str, address: str) -> None:
    if not is_public(address):
        raise Refused(
            f"its host {host} is private or loopback; if you trust it, add the source again with --allow-host"
        )


def require_allowed(url: httpx.URL, allowed_hosts: Collection[str]) -> None:
    """Looks the host up, but does not connect to it."""
    if url.scheme not in ("http", "https") or not url.host:
        raise Refused("only http and https links are followed")
    if url.host not in allowed_hosts:
        for *_, address in socket.getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM):
            require_public(url.host, str(address[0]))
