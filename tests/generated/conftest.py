import math
from zlib import crc32

import pytest
from threadpoolctl import threadpool_limits


def pytest_generate_tests(metafunc):
    """A test marked by `cases.generated` runs once for each seed of its share."""
    if marker := metafunc.definition.get_closest_marker("share"):
        first, count = (metafunc.config.getoption(name) for name in ("first_case", "cases"))
        start = math.ceil(first * marker.args[0])
        seeds = range(start, start + math.ceil(count * marker.args[0]))
        metafunc.parametrize("case", seeds, indirect=True)


@pytest.fixture
def case(request):
    """A key of the test's own, which `cases.generated` replaces with the case drawn from it."""
    return crc32(request.node.name.encode()), request.param


@pytest.fixture(autouse=True, scope="package")
def one_thread():
    """On small matrices, BLAS's threads only wait for each other."""
    with threadpool_limits(1, "blas"):
        yield
