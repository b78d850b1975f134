import pytest
from hypothesis import HealthCheck, settings

from emknn import kernels

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(params=kernels.usable_isas())
def build(request, monkeypatch):
    """Run the test on each kernel build that this machine can run."""
    monkeypatch.setattr(kernels, "isa", request.param)
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "build" in item.fixturenames or hasattr(getattr(item, "obj", None), "hypothesis"):
            item.add_marker(pytest.mark.kernels)
