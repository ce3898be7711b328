"""A container registry: references, logins, tokens, and blobs that resume after a fault."""

import base64
import ipaddress
import json
import os
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlencode, urlsplit

import requests
from msgspec import Struct

from archmatrix.common.errors import SourceError, UsageError
from archmatrix.common.streams import Cursor
from archmatrix.measure.images.manifests import INDEX_TYPES, MANIFEST_TYPES, decoded, small_file
from archmatrix.sources.http.client import (
    Client,
    PassingError,
    RefusedError,
    Timeouts,
    content_range,
)
from archmatrix.sources.http.locations import Location

SCHEME = "docker://"
_HUB, _HUB_API = "docker.io", "registry-1.docker.io"
_REFERENCE = re.compile(
    r"(?:(?P<host>localhost(?::[0-9]+)?|[\w-]+(?:\.[\w-]+)+(?::[0-9]+)?|[\w-]+:[0-9]+)/)?"
    r"(?P<name>[a-z0-9][a-z0-9_-]*(?:[./][a-z0-9][a-z0-9_-]*)*)(?::(?P<tag>\w[\w.-]*))?(?:@(?P<digest>sha256:[0-9a-f]{64}))?",
    re.ASCII,
)
_HELPER_SECONDS, _MOST_RESUMES = 30, 30

Login = tuple[str, str]


class ImageReference(NamedTuple):
    host: str
    name: str
    tag: str
    digest: str


def parse_reference(typed: str) -> ImageReference:
    match = _REFERENCE.fullmatch(typed[len(SCHEME) :])
    if not match:
        raise UsageError("it is not a reference such as docker://HOST/NAME:TAG")
    host, name = (match["host"] or _HUB).lower().removeprefix("index."), match["name"]
    name = f"library/{name}" if host == _HUB and "/" not in name else name
    return ImageReference(host, name, match["tag"] or "latest", match["digest"] or "")


class Registry:
    def __init__(self, reference: ImageReference) -> None:
        self._reference = reference
        host = _HUB_API if reference.host == _HUB else reference.host
        self._address = f"{'http' if _is_loopback(f'//{host}') else 'https'}://{host}"
        self._client = Client(Location(self._address), Timeouts.from_environment(), netrc=False)
        self._authorization: dict[str, str] = {}
        self._how_to_get_in = f"log in to {reference.host} with docker or podman"

    def close(self) -> None:
        self._client.close()

    def manifest(self, tag_or_digest: str) -> bytes:
        def attempt() -> bytes:
            accepted = {"Accept": ", ".join((*INDEX_TYPES, *MANIFEST_TYPES))}
            with self._get(f"manifests/{tag_or_digest}", accepted) as reply:
                return small_file(self._client.body(reply))

        return self._client.retrying(attempt)

    def blob(self, digest: str) -> Iterator[bytes]:
        """Yield a blob, resuming after faults. The reader checks its digest, and so the seams."""
        received = 0
        for resumes_left in reversed(range(_MOST_RESUMES)):
            start, headers = received, {"Range": f"bytes={received}-"} if received else {}
            try:
                with self._client.retrying(partial(self._get, f"blobs/{digest}", headers)) as reply:
                    rest = Cursor(self._client.body(reply))
                    rest.skip(0 if content_range(reply) else received)
                    for chunk in rest.rest():
                        received += len(chunk)
                        yield chunk
                return
            except PassingError:
                if received == start or not resumes_left:
                    raise

    def _get(self, path: str, headers: dict[str, str]) -> requests.Response:
        """Make a request. A token may last a minute, so each refusal gets a new one.

        requests drops it on a redirect to another host.
        """
        url = f"{self._address}/v2/{self._reference.name}/{path}"
        try:
            try:
                return self._client.get(url, headers | self._authorization)
            except RefusedError as refusal:
                if not refusal.challenge:
                    raise
                self._authorization = {"Authorization": self._answer(refusal.challenge)}
            return self._client.get(url, headers | self._authorization)
        except RefusedError as refusal:
            if refusal.status not in (401, 403):
                raise
            raise SourceError(
                f"the image is missing or private (HTTP {refusal.status}); {self._how_to_get_in}"
            ) from None

    def _answer(self, challenge: str) -> str:
        login = login_for(self._reference)
        if challenge.lower().startswith("basic"):
            if not login:
                raise RefusedError(401)
            return "Basic " + base64.b64encode(":".join(login).encode()).decode()
        fields = dict(re.findall(r'(\w+)="([^"]*)"', challenge))
        realm = fields.get("realm", "")
        if not (
            realm.startswith("https://") or (realm.startswith("http://") and _is_loopback(realm))
        ):
            raise SourceError("the registry names no secure address for its tokens")
        query = {"scope": f"repository:{self._reference.name}:pull"}
        if "service" in fields:
            query["service"] = fields["service"]
        if login and not self._is_own(realm):
            login = None
            self._how_to_get_in = (
                f"your password is not sent to {urlsplit(realm).hostname}, where the registry "
                "gets its tokens, so pull the image and check the saved file"
            )
        location = Location(realm, login=login)
        with closing(Client(location, Timeouts.from_environment(), netrc=False)) as client:
            url = f"{realm}{'&' if '?' in realm else '?'}{urlencode(query)}"
            with client.get(url, {}) as reply:
                answer = decoded(_Token, small_file(client.body(reply)), "the registry's token")
        return f"Bearer {answer.token or answer.access_token}"

    def _is_own(self, realm: str) -> bool:
        """Tell whether a token server is on the registry's host or domain, as auth.docker.io is."""
        own, other = urlsplit(self._address).hostname or "", urlsplit(realm).hostname or ""
        domain = own.partition(".")[2]
        has_a_domain = "." in domain and not own[-1:].isdecimal()
        return other == own or (has_a_domain and other in (domain, f"auth.{domain}"))


class _Token(Struct):
    token: str = ""
    access_token: str = ""


def _is_loopback(url: str) -> bool:
    with suppress(ValueError):
        host = urlsplit(url).hostname or ""
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    return False


# Logins


class _StoredLogin(Struct):
    auth: str = ""


class _LoginFile(Struct, rename="camel"):
    auths: dict[str, _StoredLogin] = {}
    cred_helpers: dict[str, str] = {}
    creds_store: str = ""


def login_for(reference: ImageReference) -> Login | None:
    """Return the login that docker or podman has stored for this image's host or namespace."""
    for path in _login_files():
        stored = decoded(_LoginFile, path.read_bytes(), f"the login file {path.name}")
        keys = _keys_for(reference, stored.auths)
        helper = stored.cred_helpers.get(reference.host) or stored.creds_store
        if helper and (login := _from_helper(helper, keys[0] if keys else reference.host)):
            return login
        for key in keys:
            with suppress(ValueError):
                user, password = base64.b64decode(stored.auths[key].auth).decode().split(":", 1)
                return user, password
    return None


def _login_files() -> Iterator[Path]:
    runtime = os.environ.get("XDG_RUNTIME_DIR")
    named = [
        os.environ.get("REGISTRY_AUTH_FILE", ""),
        f"{os.environ.get('DOCKER_CONFIG') or '~/.docker'}/config.json",
        f"{runtime}/containers/auth.json" if runtime else "",
        f"{os.environ.get('XDG_CONFIG_HOME') or '~/.config'}/containers/auth.json",
    ]
    return filter(Path.is_file, (Path(name).expanduser() for name in named if name))


def _keys_for(reference: ImageReference, keys: Iterable[str]) -> list[str]:
    """Return the keys of a login file that cover an image, the narrowest namespace first."""

    def scope(key: str) -> str:
        # Docker writes https://index.docker.io/v1/. The path of such a URL is no namespace.
        place = urlsplit(key).netloc if "://" in key else re.sub(r"(/v[12])?/?$", "", key)
        return place.lower().removeprefix("index.") + "/"

    image = f"{reference.host}/{reference.name}/"
    covering = (key for key in keys if image.startswith(scope(key)))
    return sorted(covering, key=lambda key: len(scope(key)), reverse=True)


def _from_helper(helper: str, key: str) -> Login | None:
    with suppress(OSError, subprocess.SubprocessError, ValueError, KeyError, TypeError):
        command = [f"docker-credential-{helper}", "get"]
        done = subprocess.run(
            command, input=key, capture_output=True, text=True, timeout=_HELPER_SECONDS, check=True
        )
        said = json.loads(done.stdout)
        return str(said["Username"]), str(said["Secret"])
    return None
