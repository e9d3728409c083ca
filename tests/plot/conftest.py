"""Traces of the C sample, made once."""

import pytest

from plot.dashboards import trace_sample


@pytest.fixture(scope="session")
def spiral(tmp_path_factory):
    return trace_sample(tmp_path_factory.mktemp("spiral") / "trace.sqlite", "--death-spiral")


@pytest.fixture(scope="session")
def early_clip(tmp_path_factory):
    return trace_sample(tmp_path_factory.mktemp("clip") / "trace.sqlite", "--clip-before-unscale", "--steps", "20")
