import pytest

from betahat.numerics.parallel import one_blas_thread


@pytest.fixture(autouse=True)
def small_matrices():
    """The twin's matrices are too small to gain from threads."""
    with one_blas_thread():
        yield
