"""Reads a Redis URL. No message quotes any of it, since a mistyped one may show its password."""

import os
import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, cast
from urllib.parse import unquote, urlsplit

from talkway_store.values import StoreError

Mode = Literal["single", "sentinel", "cluster"]

_URL = re.compile(
    r"redis(?P<tls>s?)(?:\+(?P<mode>sentinel|cluster))?://(?:(?P<login>[^/?#]*)@)?"
    r"(?P<hosts>[^/?#@]+)(?P<path>/[^?#@]*)?(?:\?(?P<query>[^#]*))?",
    re.IGNORECASE,
)
_FORMS = {
    "single": "redis://[user:password@]host[:port][/db]",
    "sentinel": "redis+sentinel://[user:password@]host[:port],host[:port]/service[/db]",
    "cluster": "redis+cluster://[user:password@]host[:port],host[:port]",
}
_TLS_OPTIONS = ("ssl_ca_certs", "ssl_certfile", "ssl_keyfile")
_SENTINEL_OPTIONS = ("sentinel_username", "sentinel_password")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


class Login(NamedTuple):
    username: str | None
    password: str | None


@dataclass(frozen=True, slots=True)
class RedisUrl:
    mode: Mode
    addresses: tuple[Address, ...]
    """The server, the sentinels, or some nodes of the cluster."""
    service: str
    db: int
    tls: dict[str, str] | None
    login: Login = field(repr=False)
    sentinel_login: Login = field(repr=False)


def parse_url(url: str) -> RedisUrl:
    mode = cast(Mode, next((m for m in _FORMS if m in url.partition(":")[0].lower()), "single"))
    try:
        return _parse(url, mode)
    except ValueError:
        raise StoreError(
            f"The store's URL must look like {_FORMS[mode]}, with the password percent-encoded."
        ) from None


def _parse(url: str, mode: Mode) -> RedisUrl:
    parts = _URL.fullmatch(url)
    if not parts:
        raise ValueError
    default_port = 26379 if mode == "sentinel" else 6379
    addresses = tuple(_address(host, default_port) for host in parts["hosts"].split(","))
    path = (parts["path"] or "").strip("/")
    service, _, db = path.partition("/") if mode == "sentinel" else ("", "", path)
    if (mode == "single" and len(addresses) > 1) or (mode == "sentinel" and not service):
        raise ValueError
    if mode == "cluster" and int(db or 0):
        raise ValueError
    options = _options(parts["query"] or "", mode, tls=bool(parts["tls"]))
    username, _, password = (parts["login"] or "").partition(":")
    return RedisUrl(
        mode=mode,
        addresses=addresses,
        service=unquote(service),
        db=int(db or 0),
        tls=_tls_files(options) if parts["tls"] else None,
        login=Login(unquote(username) or None, unquote(password) or None),
        sentinel_login=Login(*map(options.get, _SENTINEL_OPTIONS)),
    )


def _address(text: str, default_port: int) -> Address:
    parts = urlsplit(f"//{text.strip()}")
    if not parts.hostname:
        raise ValueError
    return Address(parts.hostname, parts.port or default_port)


def _options(query: str, mode: Mode, *, tls: bool) -> dict[str, str]:
    pairs = (pair.partition("=") for pair in query.split("&") if pair)
    options = {name: unquote(value) for name, _, value in pairs}
    known = (*(_TLS_OPTIONS if tls else ()), *(_SENTINEL_OPTIONS if mode == "sentinel" else ()))
    if not options.keys() <= set(known):
        raise StoreError(
            f"The store's URL has an unknown option. A rediss URL takes {', '.join(_TLS_OPTIONS)}; "
            f"a Sentinel URL takes {', '.join(_SENTINEL_OPTIONS)}."
        )
    return options


def _tls_files(options: dict[str, str]) -> dict[str, str]:
    paths = {name: options[name] for name in _TLS_OPTIONS if name in options}
    for name, path in paths.items():
        if not os.access(path, os.R_OK):
            raise StoreError(f"The file that {name} names in the store's URL can't be read.")
    return paths
