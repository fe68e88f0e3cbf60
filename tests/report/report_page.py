"""Opens a report in a browser, and reads what it shows."""

import contextlib
import shutil

import pytest

NEEDS_CHROMIUM = pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not on the PATH")
IN_A_BROWSER = [pytest.mark.slow, pytest.mark.xdist_group("report"), NEEDS_CHROMIUM]
# If the page took this label for HTML, its title would change.
HOSTILE_LABEL = "=1+1 </script><img src=x onerror=document.title='hit'> \"q\""
TEXFORM = {"model": "fast-fs-texform", "size": 64, "scales": 2, "neighborhood": 3, "iterations": 3, "name": "fast-tiny"}


def opened(browser, index, **options):
    """Opens the page in a new profile, which has no marks and no network."""
    options.setdefault("viewport", {"width": 1366, "height": 768})
    return opened_in(browser.new_context(offline=True, **options), index)


@contextlib.contextmanager
def opened_in(profile, index):
    """Opens the page in a new tab. On leaving, it checks that no script and no request has failed."""
    faults = []

    def note_failed_request(request):
        if "ABORTED" not in request.failure:
            faults.append(request)

    page = profile.new_page()
    page.on("pageerror", lambda error: faults.append(error))
    page.on("requestfailed", note_failed_request)
    page.goto(index.as_uri())
    yield page
    assert not faults
    assert page.title() != "hit"
    page.close()


def shown(page):
    """The ids of the stimuli on the sheet, in their order."""
    return page.eval_on_selector_all("#sheet .tile[data-id]", "tiles => tiles.map(tile => tile.dataset.id)")
