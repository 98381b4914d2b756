"""An MJPEG camera over HTTP.

OpenCV can read these too, but it decodes every frame of a backlog in turn and invents their timestamps.
"""

from __future__ import annotations

import functools
import math
import re
import time
from collections.abc import Iterable, Iterator

import httpx

from neuroslot_vision.service.source import OPEN_TIMEOUT_S, READ_TIMEOUT_S, Arrival, SourceError

LARGEST_FRAME_BYTES = 16_000_000

_START = b"\xff\xd8\xff"
_END = re.compile(rb"\xff\xd9(?=[\r\n\0]*(--|\Z))")
_LENGTH = re.compile(rb"content-length:\s*(\d{1,9})", re.IGNORECASE)
_TIMESTAMP = re.compile(rb"x-timestamp:\s*(\d{1,12}\.\d+)", re.IGNORECASE)
_ssl_context = functools.cache(httpx.create_ssl_context)


class NotMjpeg(Exception):
    """The URL serves some other kind of video."""


class MjpegSource:
    warnings = ()

    def __init__(self, url: str) -> None:
        """Logs in by Basic or Digest with the URL's user and password. Raises SourceError or NotMjpeg."""
        # A transport of its own keeps the client from sending a local camera's address to the machine's proxy.
        self._client = httpx.Client(
            transport=httpx.HTTPTransport(verify=_ssl_context()),
            timeout=httpx.Timeout(READ_TIMEOUT_S, connect=OPEN_TIMEOUT_S),
            headers={"Accept-Encoding": "identity"},
            follow_redirects=True,
        )
        try:
            self._parts = split_jpegs(self._request(url).iter_raw())
        except BaseException:
            self.close()
            raise

    def _request(self, url: str) -> httpx.Response:
        try:
            request = self._client.build_request("GET", url)
            if not 0 <= (request.url.port or 0) <= 65535:  # the resolver would wrap it round to another port
                raise SourceError("its port is out of range; check its URL")
            response = self._client.send(request, stream=True)
            if response.status_code == 401 and "digest" in response.headers.get("WWW-Authenticate", "").lower():
                response.close()
                digest = httpx.DigestAuth(request.url.username, request.url.password)
                response = self._client.send(request, stream=True, auth=digest)
        except (httpx.InvalidURL, httpx.UnsupportedProtocol, UnicodeError):
            raise SourceError("its URL is malformed; percent-encode any / ? # or @ in the password") from None
        except httpx.HTTPError as error:
            cause = str(error) if isinstance(error, httpx.NetworkError) else "it does not answer"
            raise SourceError(f"{cause}; check that it is on, and its host and port") from None
        if response.status_code in (401, 403):
            raise SourceError("it refuses the login; give it as http://USER:PASSWORD@HOST/PATH")
        if not response.is_success:
            raise SourceError(f"it answers with HTTP {response.status_code}; check the path in its URL")
        kind = response.headers.get("Content-Type", "").lower()
        if kind.startswith(("text/html", "image/")):
            raise SourceError("its URL gives a web page or a single picture; use the URL of its video stream")
        if not kind.startswith("multipart/"):
            raise NotMjpeg
        return response

    def read(self) -> Arrival:
        try:
            jpeg, claimed_s = next(self._parts)
        except httpx.TimeoutException:
            raise SourceError("it has gone silent; check it and the network") from None
        except (httpx.HTTPError, StopIteration):
            raise SourceError("its stream has ended; check it and the network") from None
        return Arrival(jpeg, time.monotonic(), claimed_s)

    def close(self) -> None:
        self._client.close()


def split_jpegs(chunks: Iterable[bytes]) -> Iterator[tuple[bytes, float]]:
    """Each JPEG of a multipart stream as soon as its last byte is in, with its X-Timestamp or NaN.

    It goes by the JPEG's own markers, since cameras often misstate the boundary and some send no length.
    """
    buffer = bytearray()
    for chunk in chunks:
        buffer += chunk
        while (start := buffer.find(_START)) >= 0:
            head = bytes(buffer[:start])
            if length := _LENGTH.search(head):
                end = start + max(int(length[1]), len(_START))
            elif marker := _END.search(buffer, start):
                end = marker.end()
            else:
                break
            if end > len(buffer):
                break
            timestamp = _TIMESTAMP.search(head)
            yield bytes(buffer[start:end]), float(timestamp[1]) if timestamp else math.nan
            del buffer[:end]
        if len(buffer) > LARGEST_FRAME_BYTES:
            raise SourceError(f"it sent {LARGEST_FRAME_BYTES // 10**6} MB without a whole JPEG; set it to MJPEG")
