import contextlib
import re
import time

import pytest
from playwright.sync_api import expect
from websockets.sync.client import connect

from support.stack import upload_constant

pytestmark = pytest.mark.long


def expect_moving_picture(page):
    track = page.locator("#track")
    expect(track.locator(".veil")).to_be_hidden()
    expect(track).to_have_attribute("data-frame", re.compile(r"\d"))
    expect(track).not_to_have_attribute("data-frame", track.get_attribute("data-frame"))


def colour_at(page, stack, position):
    """What the canvas shows on the lane. The console fits the whole frame into it."""
    lane = stack.get("/lane")
    return page.evaluate(
        """([[x, y], width, height]) => {
            const canvas = document.querySelector("#track canvas");
            const zoom = Math.min(canvas.width / width, canvas.height / height);
            const at = [canvas.width / 2 + (x - width / 2) * zoom, canvas.height / 2 + (y - height / 2) * zoom];
            return [...canvas.getContext("2d").getImageData(...at, 1, 1).data.slice(0, 3)];
        }""",
        [lane["points"][int(position % 1 * len(lane["points"]))], lane["width_px"], lane["height_px"]],
    )


def test_a_first_run_is_guided_from_a_locked_page_to_a_mapped_track(visit, stack):
    """It comes first, since it needs the stack as it was born."""
    page = visit("/")
    expect_moving_picture(page)
    expect(page.locator("#guide")).to_contain_text(
        "Place the car on its lane, then unlock the controls and press Start"
    )
    expect(page.locator("#start")).to_be_disabled()
    expect(page.locator("[data-service=controller]")).to_contain_text("Waiting for the run to be started")

    page.click("#unlock")
    page.fill("#token", "a guess, with é and 李")
    page.press("#token", "Enter")
    expect(page.locator("#token-error")).to_be_visible()
    page.fill("#token", f" {stack.settings.api_token()} ")
    page.press("#token", "Enter")
    page.click("#start")
    expect(page.locator("#state")).to_have_text("Mapping the track")
    expect(page.locator("#guide")).to_contain_text("There is no champion to race")


def test_the_token_leaves_the_address_and_lock_forgets_it(console, stack):
    expect(console.locator("#stop")).to_be_enabled()
    assert console.url == f"{stack.url}/"
    console.reload()
    console.click("#lock")
    expect(console.locator("#stop")).to_be_disabled()
    assert console.evaluate("localStorage.length") == 0


def test_laps_throttle_and_a_crash_are_shown_where_they_happened(champion, console, stack):
    expect(console.locator("#chart circle title").last).to_contain_text(f"version {champion}")
    stack.wait(lambda: f"{stack.get('/laps')[0]['time_s']:.3f}" in console.inner_text("#last-lap"), "the last lap")
    # A throttle of 26 % is cyan on the scale.
    stack.wait(lambda: colour_at(console, stack, 0.4) == pytest.approx([54, 224, 239], abs=12), "the painted throttle")

    stack.upset(crash="flung")
    expect(console.locator("#guide")).to_contain_text("Put the car back")
    console.click("#layers [value=failures]")
    where = stack.wait(lambda: stack.get("/events", kind="crash"), "the crash")[0]["position"]
    stack.wait(lambda: colour_at(console, stack, where - 0.01)[0] > 240, "red before the crash")
    # Clear of the start line, and in the middle of one of /profile's hundredths, since their joints are blended.
    elsewhere = 0.755 if where < 0.5 else 0.255
    stack.wait(lambda: colour_at(console, stack, elsewhere) == [62, 84, 122], "grey elsewhere")
    expect(console.locator("#guide")).to_contain_text("Only the champion drives")


def test_promote_pin_unpin_and_roll_back(champion, console, stack):
    other = upload_constant(stack, 0.22)
    row, history = console.locator(f"tr[data-version='{other}']"), console.locator("#history")
    row.get_by_role("button", name="Promote").click()
    expect(row).to_contain_text("Champion")
    console.locator(f"tr[data-version='{champion}']").get_by_role("button", name="Pin").click()
    expect(history).to_contain_text(f"Pinned {champion}")
    expect(console.locator("#roll-back")).to_be_disabled()
    assert [stack.get("/status")[f"{role}_version"] for role in ("champion", "pinned")] == [other, champion]

    console.get_by_role("button", name="Unpin").click()
    console.click("#roll-back")
    expect(history).to_contain_text(f"Rolled back {other}")
    assert [stack.get("/status")[f"{role}_version"] for role in ("champion", "pinned")] == [champion, None]


def test_stop_mode_and_the_start_line(champion, console, stack):
    console.click("#stop")
    expect(console.locator("#state")).to_have_text("Stopped")
    assert stack.truth()["throttle"] == 0
    for mode in ("kiosk", "race"):
        console.click(f"#modes [value={mode}]")
        expect(console.locator("#modes [aria-pressed=true]")).to_have_attribute("value", mode)
        assert stack.get("/status")["mode"] == mode

    lane, box = stack.get("/lane"), console.locator("#track").bounding_box()
    zoom = min(box["width"] / lane["width_px"], box["height"] / lane["height_px"])
    x, y = lane["points"][len(lane["points"]) // 10]
    x, y = box["width"] / 2 + (x - lane["width_px"] / 2) * zoom, box["height"] / 2 + (y - lane["height_px"] / 2) * zoom
    console.click("#move-line")
    console.click("#track", position={"x": x, "y": y})
    stack.wait(lambda: stack.get("/lane")["start_line"] == pytest.approx(0.1, abs=0.01), "the line to move")
    console.click("#start")
    stack.wait(lambda: stack.truth()["throttle"], "the car to move")


@pytest.mark.parametrize("path", ["/", "/kiosk"])
def test_a_dead_page_says_so_within_two_seconds_and_recovers_without_a_reload(visit, stack, path):
    page, registry = visit(path), stack.processes()["registry"]
    expect_moving_picture(page)
    page.evaluate("""() => new MutationObserver(() => window.saidAt ??= offline.hidden ? null : Date.now())
        .observe(offline, { attributes: true })""")
    registry.suspend()
    silent_at = time.time()
    try:
        expect(page.locator("#offline")).to_be_visible()
    finally:
        registry.resume()
    expect(page.locator("#offline")).to_be_hidden()
    expect_moving_picture(page)
    said_after_s = page.evaluate("saidAt") / 1000 - silent_at
    print(f"{path} said so after {said_after_s:.2f} s")
    assert said_after_s < 2


def test_a_frozen_camera_does_not_look_live(champion, console, stack):
    expect_moving_picture(console)
    stack.upset(camera="frozen")
    try:
        expect(console.locator(".veil")).to_have_text("No picture from the camera")
        expect(console.locator("[data-service=vision]")).to_contain_text("frozen")
    finally:
        stack.upset(camera="live")
    expect_moving_picture(console)


def test_twenty_viewers_cost_the_controller_no_tick(champion, stack):
    """Each holds both of the pages' sockets and polls the status. Twenty browsers would measure the test's host."""
    sockets = stack.url.replace("http", "ws") + "/api/v1"
    stack.wait(lambda: stack.truth()["speed"], "the car to move")
    with contextlib.ExitStack() as viewers:
        before, pictures = stack.metrics("controller"), [0] * 20
        feeds = [viewers.enter_context(connect(f"{sockets}/live", proxy=None, max_queue=None)) for _ in pictures]
        for _ in pictures:
            viewers.enter_context(connect(f"{sockets}/kiosk/screen", proxy=None, max_queue=None))
        while min(pictures) < 160:
            for viewer, feed in enumerate(feeds):
                pictures[viewer] += isinstance(feed.recv(10), bytes)
            stack.get("/status")
        after = stack.metrics("controller")
    ticks, missed = (
        after[name] - before[name]
        for name in (f"neuroslot_controller_{kind}_total" for kind in ("ticks", "missed_ticks"))
    )
    print(f"{missed:.0f} of {ticks:.0f} ticks were missed")
    assert (ticks > 100, missed) == (True, 0)


def test_another_rig_has_its_own_tables_and_its_own_mode(champion, console, stack):
    stack.registry.request("PUT", "/rig", params={"rig": "annex"}, json={"game": "slotcar"})
    console.select_option("#rigs", "annex")
    expect(console).to_have_url(f"{stack.url}/?rig=annex")
    expect(console.locator("#policies")).to_contain_text("has not registered a policy")
    console.click("#modes [value=kiosk]")
    expect(console.locator("#history")).to_contain_text("Mode")
    assert {rig["name"]: rig["mode"] for rig in stack.get("/rigs")} == {"default": "race", "annex": "kiosk"}
