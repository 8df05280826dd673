import signal
from pathlib import Path

import polars as pl
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("fuzz", deadline=None, max_examples=20_000, database=None)
settings.load_profile("seeded")

DATA = Path(__file__).parent / "reference" / "data"


def pytest_addoption(parser):
    group = parser.getgroup("generated", "the tests in tests/generated")
    group.addoption(
        "--cases", type=int, default=300, help="how many fits; the rest is in proportion"
    )
    group.addoption("--first-case", type=int, default=0, help="the first seed, to run in slices")


def pytest_configure(config):
    # A job started in the background ignores Ctrl-C, which some tests send to end endless work.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "share(of_cases): a generated test's share of --cases")


@pytest.fixture
def shared():
    """The folder of other people's test files, beside the checkout."""
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("needs the outside test files in ../shared")
    return folder


@pytest.fixture(scope="session")
def cars():
    return pl.read_csv(DATA / "mtcars.csv", infer_schema_length=None)


@pytest.fixture(scope="session")
def homes():
    return pl.read_csv(DATA / "homes.csv", infer_schema_length=None)
