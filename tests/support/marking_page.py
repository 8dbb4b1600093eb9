"""Drives the page of a real `grader mark` in a real browser."""

import contextlib
import subprocess

from playwright.sync_api import expect

from grader.gradebook.model.events import Mark
from grader.gradebook.store import ResultsStore
from tests.support.processes import GRADER_COMMAND

expect.set_options(timeout=30_000)
ESCAPE_KEY, CONTROL_ENTER_KEY = "<Escape>", "<Control+Enter>"  # for `MarkingPageDriver.type_keys`


@contextlib.contextmanager
def run_marking_server(output_directory):
    with subprocess.Popen(
        [*GRADER_COMMAND, "mark", output_directory, "--no-browser"],
        stdout=subprocess.PIPE,
        text=True,
    ) as server:
        try:
            yield next(line for line in server.stdout if "http://" in line).split()[-1], server
        finally:
            server.terminate()


def read_marks(output_directory):
    return ResultsStore(output_directory).event_log.read_events().list_events(Mark)


class MarkingPageDriver:
    def __init__(self, browser, url, marker="", width=1300):
        self.page = browser.new_page(viewport={"width": width, "height": 900})
        self.page_errors = []
        self.page.on("pageerror", lambda error: self.page_errors.append(error))
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.page.goto(url)
        self.wait_until_idle()
        if marker:
            self.page.fill("#marker", marker)
            self.type_keys("\n")

    def __getitem__(self, selector):
        return self.page.locator(selector)

    def wait_until_idle(self):
        """Wait until the page's action queue is empty, and assert that no script raised an error."""
        self.page.evaluate(
            """async () => {
            do await new Promise((resolve) => setTimeout(resolve, 3));
            while (document.body.classList.contains("busy"));
        }"""
        )
        assert not self.page_errors
        return self

    def type_keys(self, *texts):
        """Type `texts` without waiting between keys. A text like <Escape> presses that key."""
        for text in texts:
            if text[0] + text[-1] == "<>":
                self.page.keyboard.press(text[1:-1])
            else:
                self.page.keyboard.type(text)
        return self.wait_until_idle()

    def click_element(self, selector):
        self.page.locator(selector).locator("visible=true").last.click()
        return self.wait_until_idle()

    def click_action(self, action):
        return self.click_element(f"[data-do={action}]")

    def select_answer(self, part=None, student=None):
        if part:
            self.page.select_option("#part", part)
        if student is not None:
            self.page.select_option("#student", str(student))
        return self.wait_until_idle()

    def block_live_updates(self):
        """Abort the polling requests, so that the page learns of other changes only when it saves."""
        self.page.route("**/live", lambda route: route.abort())
        self.page.wait_for_selector("#status.bad")

    def reload_page(self):
        self.page.reload()
        return self.wait_until_idle()

    @property
    def selected_student(self):
        return self["#student option:checked"].inner_text().split()[0]

    @property
    def score_text(self):
        return self["#score"].input_value()

    @property
    def comment_text(self):
        return self["#comment"].input_value()

    @property
    def status_text(self):
        return self["#status"].inner_text()
