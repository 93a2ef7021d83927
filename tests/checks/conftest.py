import pytest

from tests.checks.twins import OURS, TOLD_APART

CHECK_OF_TEST = {f"test_{check.function.__name__}": check.id for check in OURS}


@pytest.fixture(autouse=True)
def a_test_named_after_a_check_tells_its_twins_apart(request):
    TOLD_APART.clear()
    yield
    if check := CHECK_OF_TEST.get(request.node.originalname):
        assert check in TOLD_APART
