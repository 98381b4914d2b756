"""Network cameras on loopback that film a grey card, whose shade counts the frames."""

import base64
import contextlib
import hashlib
import itertools
import re
import socketserver
import struct
import threading
import time
from urllib.request import parse_http_list, parse_keqv_list

import cv2
import numpy as np

WIDTH, HEIGHT = 160, 96


def card(number):
    return np.full((HEIGHT, WIDTH, 3), 20 + number * 4 % 200, np.uint8)


def jpeg(image):
    return cv2.imencode(".jpg", image)[1].tobytes()


class _Camera(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, port=0):
        super().__init__(("127.0.0.1", port), _Visit)
        self.port = self.server_address[1]
        self.mode, self.frames_per_s, self.number = "live", 50, 0
        """The mode is live, frozen or silent."""
        self._closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self._closed.set()
        self.shutdown()
        self.server_close()

    def pictures(self):
        while not self._closed.wait(-time.monotonic() % (1 / self.frames_per_s)):
            self.number += self.mode == "live"
            if self.mode != "silent":
                yield jpeg(card(self.number))


class _Visit(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(OSError):
            while request := b"".join(itertools.takewhile(bytes.strip, self.rfile)).decode():
                if not self.server.answer(request, self.wfile.write):
                    return


class MjpegCamera(_Camera):
    login = None
    """(scheme, user, password), with the scheme Basic or Digest."""

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/video"

    def answer(self, request, send):
        path = request.split()[1].partition("?")[0]
        if self.login and not self._admits(request):
            send(b'HTTP/1.0 401 No\r\nWWW-Authenticate: %b realm="cam", nonce="n"\r\n\r\n' % self.login[0].encode())
        elif path == "/":
            send(b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n<img src=video>")
        elif path != "/video":
            send(b"HTTP/1.0 404 No\r\n\r\n")
        else:
            send(b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace; boundary=b\r\n\r\n")
            for picture in self.pictures():
                send(b"--b\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(picture), picture))

    def _admits(self, request):
        scheme, user, password = self.login
        if not (given := re.search(rf"Authorization: {scheme} (.*)\r", request)):
            return False
        if scheme == "Basic":
            return base64.b64decode(given[1]).decode() == f"{user}:{password}"
        fields = parse_keqv_list(parse_http_list(given[1]))
        return fields["response"] == _md5(f"{_md5(f'{user}:cam:{password}')}:n:{_md5('GET:' + fields['uri'])}")


class RtspCamera(_Camera):
    """JPEG over RTP (RFC 2435), interleaved on the RTSP connection."""

    SDP = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=cam\r\nt=0 0\r\nm=video 0 RTP/AVP 26\r\na=control:video\r\n"

    @property
    def url(self):
        return f"rtsp://127.0.0.1:{self.port}/video"

    def answer(self, request, send):
        method, serial = request.split()[0], re.search(r"CSeq: (\d+)", request)[1]
        rest = {
            "DESCRIBE": f"Content-Type: application/sdp\r\nContent-Length: {len(self.SDP)}\r\n\r\n{self.SDP}",
            "SETUP": "Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n\r\n",
        }.get(method, "\r\n")
        send(f"RTSP/1.0 200 OK\r\nCSeq: {serial}\r\n{rest}".encode())
        if method != "PLAY":
            return True
        for sequence, picture in enumerate(self.pictures()):
            tables = b"".join(re.findall(rb"\xff\xdb\x00\x43.(.{64})", picture, re.DOTALL))
            packet = struct.pack(">BBHII", 0x80, 0x80 | 26, sequence, int(time.monotonic() * 90_000) % 2**32, 1)
            packet += struct.pack(">IBBBBHH", 0, 1, 255, WIDTH // 8, HEIGHT // 8, 0, len(tables))
            packet += tables + picture[picture.index(b"\xff\xda") + 14 : -2]
            send(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
        return False


def _md5(text):
    return hashlib.md5(text.encode()).hexdigest()
