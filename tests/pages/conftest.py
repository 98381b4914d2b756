"""One stack on the simulator and one Chromium, shared by every test here."""

import pytest
from playwright.sync_api import expect, sync_playwright

from support.stack import LiveStack, upload_constant
from support.waiting import program

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]

expect.set_options(timeout=45_000)


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=CHROMIUM_FLAGS)


@pytest.fixture(scope="package")
def stack(browser, tmp_path_factory):
    """Not started, and in race mode, so that only the tests choose who drives."""
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"LAPS": 1, "PATIENCE_S": 12, "IDLE_S": 3600}.items():
            patch.setenv(f"NEUROSLOT_KIOSK_{name}", str(value))
        stack = LiveStack(tmp_path_factory.mktemp("pages"), "--track", "oval", "--rival", "--marshal-s", "1")
    with stack:
        stack.registry.request("PUT", "/mode", json={"mode": "race"})
        yield stack


@pytest.fixture(scope="package")
def champion(stack):
    """The version of a constant throttle that has been made champion, and has set a time."""
    stack.post("/run/start")
    stack.wait(lambda: stack.get("/status")["track_id"], "the track to be mapped")
    version = upload_constant(stack, 0.26)
    stack.post(f"/policies/{version}/promote")
    stack.wait(lambda: stack.get("/laps", version=version), "the champion's first lap")
    return version


@pytest.fixture
def visit(browser, stack):
    """Opens a path in a browser profile of its own. A script error, or a request to another host, fails the test."""
    contexts, faults = [], []

    def visit(path, width=960, height=540, script="", **options):
        contexts.append(browser.new_context(viewport={"width": width, "height": height}, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: "Content Security Policy" in message.text and faults.append(message.text))
        page.on("request", lambda request: stack.url not in request.url and faults.append(request.url))
        page.add_init_script(script)
        page.goto(stack.url + path)
        return page

    yield visit
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def console(visit, stack):
    return visit(f"/#token={stack.settings.api_token()}", 1100, 800)
