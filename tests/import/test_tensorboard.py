"""Event files, as the tensorboard package writes them."""

import io
import math
import struct

import pytest

from logs import Imported, refusal
from support import GSANALYZE, query, report, run

pytest.importorskip("tensorboard")
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

SCALES = [65536, 32768, 16384, 16384, 32768, 16384, 16384]
FLOAT, DOUBLE = 1, 2
ENCODINGS = {
    "simple": lambda value: {"simple_value": value},
    "floats": lambda value: {"tensor": {"dtype": FLOAT, "float_val": [value]}},
    "doubles": lambda value: {"tensor": {"dtype": DOUBLE, "double_val": [value]}},
    "content": lambda value: {"tensor": {"dtype": FLOAT, "tensor_content": struct.pack("<f", value)}},
}


def events(series, encoding="simple", first=0, every=1):
    file = io.BytesIO()
    writer = RecordWriter(file)
    writer.write(Event(file_version="brain.Event:2").SerializeToString())
    others = [{"tag": "loss", "histo": {"min": 1}}, {"tag": "loss", "tensor": {"dtype": FLOAT, "float_val": [1, 2]}}]
    writer.write(Event(summary={"value": others}).SerializeToString())
    for n, values in enumerate(zip(*series.values(), strict=True)):
        for tag, value in zip(series, values, strict=True):
            summary = {"value": [{"tag": tag, **ENCODINGS[encoding](value)}]}
            writer.write(Event(wall_time=1.5, step=first + n * every, summary=summary).SerializeToString())
    return file.getvalue()


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_each_role_has_its_tag(tmp_path, encoding):
    series = {"val/loss": [9] * 7, "lm loss vs samples": [9] * 7, "lm loss": range(7), "scale": [3] * 7}
    series |= {"loss-scale/loss-scale": SCALES, "grad-norm": [0] * 7, "learning-rate": [0.5] * 7}
    log = Imported(tmp_path, events(series, encoding))
    rows = query(log.trace, "SELECT step, scale, skipped, loss, norm_post_unscale, learning_rate FROM steps")
    assert [tuple(row.values()) for row in rows] == [(n, SCALES[n], n in (0, 1, 4), n, 0, 0.5) for n in range(7)]


def test_trainers_tags(tmp_path):
    series = {"train/loss": [2.5, 0, 0], "train/grad_norm": [1, math.nan, math.nan], "train/epoch": [1, 2, 3]}
    log = Imported(tmp_path, events(series, first=10, every=10))
    assert (log.counts, list(log.findings)) == ((10, 20), ["death-spiral"])


@pytest.mark.parametrize("lost", [1, 10, 35])
def test_a_last_record_that_is_cut_off(tmp_path, lost):
    log = Imported(tmp_path, events({"loss_scale": SCALES})[:-lost])
    assert (log.counts, "cut off" in log.coverage) == ((2, 3), True)


def test_a_record_with_a_wrong_checksum_is_not_believed(tmp_path):
    spoilt = events({"loss_scale": [1024, 2, 1024]}).replace(struct.pack("<f", 2), struct.pack("<f", 4))
    log = Imported(tmp_path, spoilt)
    assert (log.counts, "damaged" in log.coverage) == ((3, 0), True)


def test_a_folder_is_one_run(tmp_path):
    folder, trace = tmp_path / "runs [1]" / "a", tmp_path / "trace.sqlite"
    folder.mkdir(parents=True)
    assert "give the log file itself" in run(GSANALYZE, "import", folder, "-o", trace).stderr
    (folder / "events.out.tfevents.2.host").write_bytes(events({"loss_scale": SCALES[3:]}, first=3))
    (folder / "events.out.tfevents.1.host").write_bytes(events({"loss_scale": SCALES[:4]})[:-9])
    assert run(GSANALYZE, "import", folder.parent, "-o", trace).returncode == 0
    assert [report(trace)["summary"][name] for name in ("steps", "skipped")] == [7, 3]
    folder.with_name("b").mkdir()
    (folder.with_name("b") / "events.out.tfevents.3.host").touch()
    assert f"give one, such as {folder.with_name('b')}" in run(GSANALYZE, "import", folder.parent, "-o", trace).stderr


def test_an_unusual_tag_is_listed_and_may_be_chosen(tmp_path):
    content = events({"amp\x1b": SCALES})
    assert "give --scale-column TAG. Its first are amp\\x1b" in refusal(tmp_path, content)
    assert Imported(tmp_path, content, "--scale-column", "amp\x1b").counts == (4, 3)
