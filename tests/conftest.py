import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets that docs/development.md lists."""
    folder = os.environ.get("HEPAFED_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("HEPAFED_DATA does not name the folder of real data sets")
    return Path(folder)


@pytest.fixture(scope="session", params=["chromium", "firefox"])
def browser(request):
    from tests.support.browser import started

    with started(request.param) as running:
        yield running
