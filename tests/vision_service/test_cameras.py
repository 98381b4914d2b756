import time
from urllib.parse import quote

import cv2
import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from neuroslot.errors import NeuroslotError
from neuroslot.ports import free_port
from neuroslot_vision.service import capture
from neuroslot_vision.service.camera import Camera
from neuroslot_vision.service.mjpeg import split_jpegs
from neuroslot_vision.service.settings import CameraSettings
from neuroslot_vision.service.source import SourceError, public_name
from support.cameras import HEIGHT, WIDTH, MjpegCamera, RtspCamera, card, jpeg
from support.waiting import wait_until


def opened(address, **settings):
    return Camera(CameraSettings(camera=str(address), **settings))


def frame_from(camera):
    return wait_until(lambda: camera.next_frame(0.1), "a frame", every_s=0)


@pytest.mark.parametrize("kind", [MjpegCamera, RtspCamera])
def test_a_reader_that_pauses_gets_the_newest_frame_and_no_backlog(kind):
    with kind() as source, opened(source.url) as camera:
        first = frame_from(camera)
        later = source.number + 12
        wait_until(lambda: source.number >= later, "more frames")
        resumed_s = time.monotonic()
        newest = frame_from(camera)
        assert first.time_s < resumed_s - 0.2 < newest.time_s <= newest.decoded_s
        assert newest.image.shape == (HEIGHT, WIDTH, 3)
        assert (int(newest.image[0, 0, 0]) - int(first.image[0, 0, 0]) + 2) % 200 // 4 > 1


@pytest.mark.parametrize("kind", [MjpegCamera, RtspCamera])
def test_a_camera_that_goes_away_is_named_and_found_again(kind):
    source = kind()
    with opened(source.url) as camera:
        with source:
            frame_from(camera)
        wait_until(lambda: f"127.0.0.1:{source.port} to come back" in camera.waiting_for, "the loss to be shown")
        lost_s = time.monotonic()
        with kind(source.port):
            wait_until(lambda: frame_from(camera).time_s > lost_s, "a new frame")
            assert "come back" not in camera.waiting_for


@pytest.mark.parametrize("scheme", ["Basic", "Digest"])
def test_the_login_in_the_url_is_used(scheme):
    with MjpegCamera() as source:
        source.login = scheme, "admin", "p@ss/word"
        with opened(source.url.replace("//", f"//admin:{quote('p@ss/word', safe='')}@")) as camera:
            assert frame_from(camera).jpeg
            assert camera.name == f"http://127.0.0.1:{source.port}"
        with pytest.raises(NeuroslotError, match="refuses the login"):
            opened(source.url.replace("//", "//admin:wrong@"))


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("http://admin:hunter2@127.0.0.1:{closed}/video", "refused; check that it is on"),
        ("rtsp://admin:hunter2@127.0.0.1:{closed}/video", "no video comes from it"),
        ("rtsp://127.0.0.1:{closed}/user=admin_password=hunter2", "no video comes from it"),
        ("http://127.0.0.1:{port}/nothing?pwd=hunter2", "HTTP 404"),
        ("http://127.0.0.1:{port}/?pwd=x@hunter2", "a web page"),
        ("http://admin:hunter2/x@127.0.0.1:{port}/video", "percent-encode"),
        ("http://127.0.0.1:{wrapped}/video", "port is out of range"),
        ("admin:hunter2@127.0.0.1/video", "no such device or file"),
        ("{folder}/missing.mp4", "missing.mp4: there is no such device or file"),
        ("{folder}/notes.mp4", "not a video"),
    ],
)
def test_a_camera_that_cannot_be_opened_gives_the_cause_and_never_its_password(address, message, tmp_path, capfd):
    (tmp_path / "notes.mp4").write_text("not a film")
    with MjpegCamera() as source, pytest.raises(NeuroslotError, match=message) as caught:
        opened(address.format(port=source.port, wrapped=source.port + 65536, closed=free_port(), folder=tmp_path))
    assert "hunter2" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


@given(st.text("/?#@:%&= ", max_size=3), st.sampled_from(["rtsp://u:{}@cam:554/s", "http://cam/v?pwd={}", "u:{}@cam"]))
@example("://", "u:{}@cam")
def test_no_part_of_an_unescaped_password_is_shown(middle, address):
    name = public_name(address.format(f"123{middle}secret"))
    assert "123" not in name
    assert "secret" not in name


@given(st.booleans(), st.booleans(), st.integers(1, 3000))
def test_a_multipart_stream_is_split_however_it_is_framed_and_chunked(with_length, boundary_first, chunk_size):
    pictures, stream = [jpeg(card(number)) for number in range(3)], b""
    for number, picture in enumerate(pictures):
        head = b"x-timestamp: %d.5\r\n" % number + b"Content-Length: %d\r\n" % len(picture) * with_length
        part = head + b"\r\n" + picture + b"\r\n"
        stream += b"--b\r\n" + part if boundary_first else part + b"--b\r\n"
    chunks = [stream[start : start + chunk_size] for start in range(0, len(stream), chunk_size)]
    assert list(split_jpegs(chunks)) == list(zip(pictures, (0.5, 1.5, 2.5), strict=True))


def test_an_endless_part_is_refused():
    with pytest.raises(SourceError, match="without a whole JPEG"):
        next(split_jpegs([bytes(9_000_000)] * 2))


def test_a_file_plays_at_its_own_pace_and_then_again(tmp_path):
    writer = cv2.VideoWriter(str(path := tmp_path / "run 100%.avi"), capture.MJPG, 40, (WIDTH, HEIGHT))
    for number in range(12):
        writer.write(card(number))
    writer.release()
    playback = capture.open_file(path)
    arrivals = [playback.read() for _ in range(10)]
    assert np.diff([arrival.claimed_s for arrival in arrivals]) == pytest.approx(0.025)
    assert all(arrival.arrived_s >= arrival.claimed_s for arrival in arrivals)
    with opened(path) as camera:
        wait_until(lambda: "the file has ended" in camera.waiting_for, "the end")
        ended_s = time.monotonic()
        wait_until(lambda: frame_from(camera).time_s > ended_s, "the film to start again")


class Webcam:
    """Stands in for cv2.VideoCapture on a V4L2 device, which takes any setting and keeps those that it can."""

    def __init__(self, fixed):
        self.fixed, self.asked, self.paths, self.unplugged = fixed, {}, [], False

    def __call__(self, path, *_):
        self.paths.append(path)
        return self

    def isOpened(self):
        return not self.unplugged

    def set(self, name, value):
        self.asked[name] = value

    def get(self, name):
        return (self.asked | self.fixed).get(name, 0)

    def grab(self):
        time.sleep(0.01)
        return not self.unplugged

    def retrieve(self):
        return True, card(0)

    def release(self):
        pass


def test_a_device_is_set_up_in_v4l2s_order_and_reopened_by_its_lasting_path(monkeypatch, tmp_path):
    monkeypatch.setattr(cv2, "VideoCapture", webcam := Webcam({}))
    monkeypatch.setattr(capture, "BY_ID", tmp_path)
    monkeypatch.setattr(capture.sys, "platform", "linux")
    (link := tmp_path / "usb-Webcam-video-index0").symlink_to("/dev/video42")
    with opened("42", exposure_ms=2) as camera:
        assert list(webcam.asked.items())[:4] == [
            (cv2.CAP_PROP_FOURCC, capture.MJPG),
            (cv2.CAP_PROP_FRAME_WIDTH, 640),
            (cv2.CAP_PROP_FRAME_HEIGHT, 480),
            (cv2.CAP_PROP_FPS, 60),
        ]
        assert (webcam.asked[cv2.CAP_PROP_EXPOSURE], camera.warnings) == (20, [])
        webcam.unplugged = True
        wait_until(lambda: "plug it in" in camera.waiting_for, "the loss to be shown")
        webcam.unplugged = False
        wait_until(lambda: "come back" not in camera.waiting_for, "the camera")
    assert set(webcam.paths) == {str(link)}


@pytest.mark.parametrize(
    ("fixed", "warning"),
    [
        ({cv2.CAP_PROP_FPS: 30}, "offers 30 fps, not 60"),
        ({cv2.CAP_PROP_FRAME_HEIGHT: 360}, "gives 640x360, not 640x480"),
        ({cv2.CAP_PROP_FOURCC: cv2.VideoWriter.fourcc(*"YUYV")}, "gives YUYV, not MJPG"),
        ({cv2.CAP_PROP_AUTO_EXPOSURE: 3}, "does not take a fixed exposure"),
        ({cv2.CAP_PROP_EXPOSURE: 50}, "exposes for 5.0 ms, not 2.0"),
    ],
)
def test_what_a_device_does_not_deliver_is_said(monkeypatch, fixed, warning):
    monkeypatch.setattr(cv2, "VideoCapture", Webcam(fixed))
    with opened("42", exposure_ms=2) as camera:
        (said,) = camera.warnings
    assert warning in said
