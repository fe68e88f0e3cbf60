import pytest

from tests.support import chromium
from tests.trials.trial_sets import write_set
from tests.trials.web_observer import new_context


@pytest.fixture(scope="module")
def stimuli(tmp_path_factory):
    """A set of three sources and two variants, with one seed."""
    return write_set(tmp_path_factory.mktemp("set"), 3, seeds=1)


@pytest.fixture
def short_pauses(monkeypatch):
    monkeypatch.setattr("factory.trials.runners.script.PAUSE_MS", 30)
    monkeypatch.setattr("factory.trials.runners.script.AFTER_BREAK_MS", 30)
    monkeypatch.setattr("factory.trials.tasks.abx.BLANKS_MS", (30, 30))


@pytest.fixture(scope="module")
def browser():
    """Playwright's event loop must not outlive a module, as other tests in the process run loops of their own."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, chromium(playwright) as browser:
        yield browser


@pytest.fixture
def context(browser):
    """A new browser profile, with a screen of 1280 x 720 px."""
    with new_context(browser) as context:
        yield context
