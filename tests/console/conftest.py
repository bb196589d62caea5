import subprocess
from contextlib import ExitStack

import console_models
import pytest
from browsing import PATIENCE_MS, Console
from playwright.sync_api import expect, sync_playwright
from serving import serve

from bench.processes import ROOT

expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="session")
def browser():
    chromium = subprocess.run([ROOT / "scripts/chromium.sh"], stdout=subprocess.PIPE, text=True, check=True).stdout
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium.strip())


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A client of a server with every model of console_models.py."""
    with serve(console_models.save_all(tmp_path_factory.mktemp("models"))) as client:
        yield client


@pytest.fixture
def new_console(browser):
    """Makes tabs. Each fails the test if it logged an error, ran markup, or asked another site for anything."""
    consoles = []

    def make(url, **options):
        context = browser.new_context(**options)
        context.set_default_timeout(PATIENCE_MS)
        consoles.append(Console(context.new_page(), url + "/"))
        return consoles[-1]

    yield make
    for console in consoles:
        console.page.context.close()
    for console in consoles:
        console.check()


@pytest.fixture
def console(new_console, server):
    return new_console(server.url)


@pytest.fixture
def launch():
    """Starts a server of the test's own. Ask for it before `new_console`, so that it outlives the tabs."""
    with ExitStack() as servers:
        yield lambda *arguments: servers.enter_context(serve(*arguments))
