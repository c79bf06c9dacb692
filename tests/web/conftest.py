import pytest


# Playwright keeps an event loop running, so it must be gone before any module with async tests.
@pytest.fixture(scope="module")
def browser():
    from tests.support.browser import chromium

    with chromium() as browser:
        yield browser
