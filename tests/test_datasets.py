import pytest
from polars.testing import assert_frame_equal

import betahat as bh
from betahat.data.bundled import simulate


@pytest.mark.parametrize("name", ["houses", "sales"])
def test_a_simulated_example_is_what_its_script_makes(name):
    assert_frame_equal(bh.dataset(name), getattr(simulate, name)())
