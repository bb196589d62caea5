"""The console in a browser's tab, as its user finds things there: by role and by label."""

import os
import re
import subprocess
from urllib.parse import urlencode

from playwright.sync_api import expect

PATIENCE_MS = 60_000


class Console:
    def __init__(self, page, url):
        self.page, self.url = page, url
        self.requests, self.faults = [], []
        self.expected_statuses = set()  # Chromium logs an error for each reply that is not a success.
        page.on("request", lambda request: self.requests.append(request))
        page.on("pageerror", lambda error: self.faults.append(error.stack or error.message))
        page.on("dialog", lambda dialog: (self.faults.append("markup ran"), dialog.dismiss()))
        page.on("console", self.note_message)
        self.main = page.get_by_role("main")
        self.models = page.get_by_role("navigation", name="Models")
        self.errors = page.get_by_role("alert").filter(has_text=re.compile("."))
        self.answers = page.locator('.turn[data-speaker="Model"]')

    def note_message(self, message):
        expected = any(f"status of {status}" in message.text for status in self.expected_statuses)
        if message.type in ("error", "warning") and not expected:
            self.faults.append(message.text)

    def check(self):
        assert self.faults == []
        assert [one.url for one in self.requests if not one.url.removeprefix("blob:").startswith(self.url)] == []

    def open(self, **place):
        self.page.goto(f"{self.url}#{urlencode(place)}" if place else self.url)
        if "model" in place:
            expect(self.page.get_by_role("heading", name=place["model"], exact=True)).to_be_visible()
        return self

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def field(self, name):
        return self.page.get_by_role("textbox", name=name, exact=True)

    def region(self, name):
        return self.page.get_by_role("region", name=name, exact=True)

    def link(self, model):
        return self.models.get_by_role("link").filter(has=self.page.get_by_text(model, exact=True))

    def connect(self, key, project=""):
        self.page.get_by_label("Key", exact=True).fill(key)
        self.field("Project").fill(project)
        self.button("Connect").click()

    def predict(self, request=None):
        if request is not None:
            self.field("Request").fill(request)
        self.button("Predict").click()
        return self.reply()

    def reply(self):
        expect(self.main.get_by_text("Answered in")).to_be_visible()
        return self.main.locator("details pre").text_content()

    def bars(self):
        """The label, the figure and the share of the track that is filled."""
        script = """rows => rows.map(row => {
            const [label, track, value] = row.children, width = part => part.getBoundingClientRect().width;
            return [label.textContent, value.textContent, width(track.firstChild) / width(track)]; })"""
        return self.main.locator(".bars li").evaluate_all(script)

    def add_context(self, text):
        self.field("Context").fill(text)
        self.button("Add to context").click()
        expect(self.button("Send")).to_be_enabled()

    def send(self, message, tokens):
        self.page.get_by_label("Most tokens").fill(str(tokens))
        self.field("Message").fill(message)
        self.button("Send").click()

    def say(self, message, tokens=12):
        """The answer, once it is whole."""
        self.send(message, tokens)
        expect(self.button("Send")).to_be_enabled()
        return self.answers.last.locator(".said").text_content()

    def session_path(self):
        """That of the latest call on a session."""
        latest = [one.url for one in self.requests if "/v1/sessions/" in one.url and one.method == "POST"][-1]
        return "/" + latest.removeprefix(self.url).rpartition(":")[0]

    def command(self):
        return self.region("With curl").locator("pre").text_content()

    def run_command(self, folder=None, **variables):
        """What the curl command prints, when sh reads it as if pasted."""
        script, environment = self.command().encode(), os.environ | variables
        result = subprocess.run(["sh"], input=script, capture_output=True, cwd=folder, env=environment, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout.decode()

    def wait_for_polls(self, route, count):
        for _ in range(count):
            self.page.wait_for_event("requestfinished", lambda request: route in request.url)
