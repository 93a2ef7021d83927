import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.register_profile("thorough", settings.get_profile("seeded"), max_examples=1000)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))


@pytest.fixture(scope="session")
def data():
    """The folder of real public logs, which is not part of the project."""
    folder = os.environ.get("SPLITAUDIT_TEST_DATA")
    if not folder:
        pytest.skip("SPLITAUDIT_TEST_DATA does not name the folder of real logs")
    return Path(folder).resolve()
