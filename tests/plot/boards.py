"""Reads a folder of event files with TensorBoard itself."""

import pytest


def read_board(folder):
    """Each tag's (step, value) pairs: numbers for scalars, and Markdown for what the text plugin would show."""
    loading = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    events = loading.EventAccumulator(str(folder), size_guidance={"scalars": 0, "tensors": 0}).Reload()
    board = {tag: [(each.step, each.value) for each in events.Scalars(tag)] for tag in events.Tags()["scalars"]}
    for tag in events.Tags()["tensors"]:
        assert events.SummaryMetadata(tag).plugin_data.plugin_name == "text"
        board[tag] = [(each.step, each.tensor_proto.string_val[0].decode()) for each in events.Tensors(tag)]
    return board
