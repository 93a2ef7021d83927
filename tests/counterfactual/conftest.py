from tests.workspace import workspace  # noqa: F401
