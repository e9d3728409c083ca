"""The first inf gives its layer, though healthy steps look at less than sampled ones do."""

import pytest

from forked import Batch
from origins import one_off

pytestmark = pytest.mark.xdist_group("one-off overflows")


@pytest.fixture(scope="module")
def batch(tmp_path_factory):
    return Batch(tmp_path_factory.mktemp("one-off"), one_off.sources(rows=8), ["--layer-every", "1000"])


@pytest.mark.parametrize("name", one_off.FAULTS)
def test_a_single_overflow_gives_its_layer(batch, name):
    one_off.check(batch, name)
