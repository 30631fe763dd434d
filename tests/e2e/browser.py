"""Drives the dashboard in the system's Chromium."""

import contextlib
import os
import shutil

from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)


@contextlib.contextmanager
def chromium():
    """While it is open, this thread has an event loop, which other tests cannot share."""
    program = (
        os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    )
    assert program, "these tests need Chromium on PATH, or named in CHROMIUM"
    with sync_playwright() as playwright:
        flags = ["--disable-gpu", "--disable-quic"]
        with contextlib.closing(
            playwright.chromium.launch(executable_path=program, args=flags)
        ) as one:
            yield one


def sign_in(page, url, key):
    page.goto(url + "/ui")
    page.get_by_label("API key").fill(key)
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator(".status")).to_have_text("Live")


def open_sandbox(page, id, panel):
    page.get_by_role("link", name="Sandboxes", exact=True).click()
    page.get_by_role("link", name=id).click()
    page.get_by_role("button", name=panel).click()
