"""`tracegrade browse`, in a real browser."""

import re
import signal
import socket
import subprocess

import pytest
from playwright.sync_api import expect

from tests.support.project import COMMAND


@pytest.fixture(scope="module")
def url(demo):
    command = [*COMMAND, "browse", "--data", demo.data, "--http-port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield re.findall(r"http://127\.0\.0\.1:\d+", server.stderr.readline())[0]
            server.send_signal(signal.SIGINT)
            assert server.wait(30) == 0
            assert server.stderr.read() == ""
        finally:
            server.kill()


def test_on_a_phone_no_page_is_too_wide_and_a_link_lands_on_the_call(page, url, demo):
    complaints, fetched = [], []
    page.on("console", lambda message: complaints.append(message.text))
    page.on("request", lambda request: fetched.append(request.url))
    page.set_viewport_size({"width": 360, "height": 640})
    trace = f"traces/{demo.offender}?invariant=verify-before-refund#offending"
    for address in ("", "violations", "scenarios", "traces", "compare", trace):
        page.goto(f"{url}/{address}")
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address
    expect(page.locator("#offending .tool")).to_have_text("issue_refund")
    expect(page.locator("#offending .reason")).to_be_in_viewport()
    assert complaints == []
    assert [address for address in fetched if not address.startswith(url)] == []


def test_the_keyboard_reaches_a_trace_and_filters_land_in_the_url(page, url):
    page.goto(url)
    page.keyboard.press("Tab")
    expect(page.get_by_text("Skip to the content")).to_be_in_viewport()
    page.keyboard.press("/")
    page.keyboard.type("a-1250\n")
    expect(page.locator("h1")).to_have_text("1 trace")
    page.wait_for_load_state()
    page.get_by_label("Version").select_option("1.4")
    page.get_by_role("button", name="Apply").press("Enter")
    expect(page).to_have_url(f"{url}/traces?agent_version=1.4&q=a-1250")
    page.keyboard.press("Tab")
    page.get_by_role("link", name="Refund A-1250").press("Enter")
    expect(page.locator("#offending")).to_contain_text("verify-before-refund")


def test_drafted_yaml_is_copied_and_the_page_follows_the_colour_scheme(page, url):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(f"{url}/uncovered")
    draft = page.locator(".halves .copyable").first
    draft.get_by_role("button").click()
    expect(draft.get_by_role("button")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()").startswith("  - id: ")
    for scheme, colour in (("light", "rgb(246, 247, 249)"), ("dark", "rgb(18, 21, 26)")):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", colour)


def test_browse_refuses_a_wrong_folder_and_a_port_in_use(project, demo):
    assert "there are no results" in project.cli("browse", status=2).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refusal = demo.cli("browse", "--http-port", taken.getsockname()[1], status=2).stderr
    assert "change --http-port" in refusal
