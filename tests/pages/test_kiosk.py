import re
import time

import pytest
from playwright.sync_api import expect

from neuroslot.archive import read_everything
from neuroslot.records import HUMAN
from neuroslot_kiosk.access import kiosk_key, kiosk_link

pytestmark = pytest.mark.long

MARKUP = "<img src=x onerror=fail()> 李 نور"
GAMEPAD = """
    window.gamepad = { mapping: "standard", axes: [0, 0], buttons: Array.from({ length: 17 }, () => ({ value: 0 })) };
    navigator.getGamepads = () => [null, gamepad];
"""


@pytest.fixture
def link(champion, stack):
    stack.registry.request("PUT", "/mode", json={"mode": "kiosk"})
    return kiosk_link("", stack.settings.api_token())


def begin(page, name, button="#go"):
    page.click("#challenge")
    page.fill("#name", name)
    page.click(button)


def await_green(page):
    expect(page.locator("#lights .on").first).to_be_visible()
    expect(page.locator("#lap-name")).not_to_have_text("On the grid")


def await_throttle(stack, throttle):
    stack.wait(lambda: stack.truth()["throttle"] == pytest.approx(throttle, abs=0.02), f"a throttle of {throttle}")


def assert_cuts_power(stack, page, script):
    """From the moment at which the page runs the script, by its own clock, to the box's report."""
    moment_s = page.evaluate(f"() => {{ {script}; return Date.now() / 1000; }}") - time.time() + time.monotonic()
    await_throttle(stack, 0)
    changes = stack.truth()["power_changes"]
    off_after_s = changes[-1]["time_s"] - moment_s
    print(f"power was off {off_after_s * 1000:.0f} ms after {script}")
    assert -0.01 < off_after_s < 0.25


def assert_fits(page):
    """Nothing is cut off, in either orientation."""
    before = page.viewport_size
    for width, height in ((540, 960), (1024, 768), (before["width"], before["height"])):
        page.set_viewport_size({"width": width, "height": height})
        assert not page.eval_on_selector_all(
            "body, header, aside, footer, button, #strip, #subline",
            """boxes => boxes.filter(box => box.scrollWidth > box.clientWidth + 2
                || (box.matches("body, aside") && box.scrollHeight > box.clientHeight + 2))
                .map(box => box.outerHTML)""",
        )


def test_without_the_key_the_page_only_watches_and_the_key_is_no_token(link, visit, stack):
    page = visit("/kiosk#key=wrong")
    expect(page.locator("#note")).to_contain_text("only watches")
    expect(page.locator("#standings")).to_contain_text("The machine")
    expect(page.locator("#challenge")).to_be_hidden()
    assert_fits(page)
    headers = {"Authorization": f"Bearer {kiosk_key(stack.settings.api_token())}"}
    for path in ("policies/1/promote", "policies/1/pin", "rollback", "run/start"):
        assert page.request.post(f"{stack.url}/api/v1/{path}", headers=headers).status == 401
    assert page.request.put(f"{stack.url}/api/v1/mode", headers=headers, data={"mode": "train"}).status == 401


def test_a_whole_turn_from_the_name_to_the_leaderboard_and_its_removal(link, champion, visit, stack):
    page = visit(link)
    begin(page, MARKUP)
    expect(page.locator("#lights .on").first).to_be_visible()
    page.keyboard.down("2")
    expect(page.locator("#lights .on")).to_have_count(3)
    assert stack.truth()["throttle"] == 0
    expect(page.locator("#lap-name")).to_have_text("Lap 1 of 1")
    expect(page.locator("#gap")).to_be_visible()
    true_lap_s = stack.truth()["laps"]
    page.keyboard.up("2")

    (entry,) = stack.get("/kiosk/entries", name="李")
    (lap,) = [lap for lap in stack.get("/laps") if lap["driver"] == "human"]
    assert (entry["name"], entry["control"], entry["champion_version"]) == (MARKUP, "keyboard", champion)
    assert entry["lap_time_s"] == pytest.approx(lap["time_s"])
    assert min(abs(lap["time_s"] - time_s) for time_s in true_lap_s[-2:]) < 0.1
    expect(page.locator("#gap")).to_have_text(f"+{lap['time_s'] - entry['champion_s']:.3f}s")
    expect(page.locator("#verdict")).to_contain_text("You lost")
    expect(page.locator("#headline bdi")).to_have_text(MARKUP)
    assert_fits(page)
    stack.wait(lambda: stack.get("/status")["driving_version"] == champion, "the champion to drive again")

    page.click("#leave")
    expect(page.locator("#standings")).to_contain_text(MARKUP)
    expect(page.locator("#tally")).to_have_text("0 of 1 visitor has beaten it")
    console = visit(f"/#token={stack.settings.api_token()}")
    expect(console.locator("#kiosk-link")).to_have_attribute("href", link)
    with console.expect_download() as download:
        console.click("#download")
    assert f'"\'{MARKUP}"' in download.value.path().read_text("utf-8-sig")
    console.on("dialog", lambda dialog: dialog.accept())
    console.locator("#visitors tr", has_text=MARKUP).get_by_role("button", name="Remove").click()
    expect(page.locator("#standings")).not_to_contain_text(MARKUP)


def test_every_control_drives_and_every_way_of_letting_go_cuts_power(link, visit, stack):
    page = visit(link, script=GAMEPAD)
    stack.upset(hand=0)
    page.click("#challenge")
    for letter in "BO":
        page.click(f"#keys [value={letter}]")
    page.evaluate("gamepad.buttons[0].pressed = true")
    expect(page.locator("#headline bdi")).to_have_text("Bo")
    await_green(page)
    assert_fits(page)

    stack.upset(hand=1000)
    stack.wait(lambda: 0.1 < stack.truth()["throttle"] < 0.3, "the hand throttle to drive")
    stack.upset(hand=-1)
    await_throttle(stack, 0)

    page.evaluate("gamepad.buttons[7].value = 0.25")
    await_throttle(stack, 0.2)
    assert_cuts_power(stack, page, "gamepad.buttons[7].value = 0")

    pad = page.locator("#pad").bounding_box()
    finger = {"x": pad["x"] + pad["width"] / 2, "y": pad["y"] + pad["height"] * 0.76}
    touches = page.context.new_cdp_session(page)
    touches.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": [finger]})
    await_throttle(stack, 0.24)
    touches.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    await_throttle(stack, 0)

    for script in ("dispatchEvent(new KeyboardEvent('keyup', { code: 'Digit2' }))", "dispatchEvent(new Event('blur'))"):
        page.keyboard.down("2")
        await_throttle(stack, 0.2)
        assert_cuts_power(stack, page, script)
        page.keyboard.up("2")

    page.keyboard.down("2")
    await_throttle(stack, 0.2)
    stack.upset(crash="flung")
    expect(page.locator("#banner")).to_contain_text("Put the car back")
    expect(page.locator("#banner")).to_contain_text("Let go first")
    assert stack.truth()["throttle"] == 0
    page.keyboard.up("2")
    expect(page.locator("#banner")).to_be_hidden()
    page.keyboard.down("2")
    await_throttle(stack, 0.2)

    assert_cuts_power(stack, page, "WebSocket.prototype.send = () => {}")
    expect(page.locator("#banner")).to_contain_text("Drive on, or the turn ends")
    expect(page.locator("#subline")).to_contain_text("Timed out")
    stack.wait(lambda: stack.truth()["throttle"], "the champion to drive again")
    drivers = {driver for chunk in read_everything(stack.settings) for driver in chunk.transitions["driver"]}
    assert HUMAN in drivers


def test_head_to_head_times_the_other_lane(link, visit, stack):
    page = visit(link)
    stack.wait(lambda: stack.get("/status")["car"]["rival"], "the second car to be found")
    begin(page, "Cy", "#head-to-head")
    await_green(page)
    stack.wait(lambda: stack.truth()["throttle"], "the champion to start")
    expect(page.locator("#gap")).to_be_visible()
    (entry,) = stack.get("/kiosk/entries", name="Cy")
    assert entry["control"] == "other_lane"
    assert min(abs(entry["lap_time_s"] - time_s) for time_s in stack.truth()["rival_laps"][-2:]) < 0.1


def test_a_show_learns_from_nothing_and_leaves_the_champion_and_its_data_alone(link, champion, visit, stack):
    def real():
        status = stack.get("/status")
        return status["champion_version"], status["laps"], stack.get("/policies"), stack.get("/laps")

    page = visit(link)
    page.keyboard.press("Escape")
    page.click("#show")
    expect(page.locator("#headline")).to_have_text("Watch it learn from nothing")
    expect(page.locator("#figures")).to_contain_text(re.compile(r"0:0[2-9]|0:[1-5]\d"))
    before = real()
    expect(page.locator("#chart circle").first).to_be_visible()
    assert_fits(page)
    assert real() == before and before[0] == champion
    page.click("#show")
    stack.wait(lambda: (now := stack.get("/status"))["driving_version"] == champion and not now["show"], "the champion")


def test_the_countdown_of_a_restarted_controller_is_shown_from_its_start(link, visit, stack):
    page = visit(link)
    expect(page.locator("#challenge")).to_be_visible()
    stack.processes()["controller"].kill()
    expect(page.locator("#banner")).to_contain_text(re.compile("The car moves in [3-5] s"))
    assert stack.truth()["throttle"] == 0
    stack.wait(lambda: stack.truth()["throttle"], "the car to move")
    expect(page.locator("#banner")).to_be_hidden()
