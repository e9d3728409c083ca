"""CSV files: whose they are, and how they were saved."""

import pytest

from logs import Imported, fairseq, refusal
from support import GSANALYZE, query, run

SCALES = [65536, 32768, 16384, 16384, 16384, 32768, 16384, 16384]
SKIPS = [1, 1, 0, 0, 0, 1, 0, 0]
CLEAN = "step,scale,skipped,loss\n" + "".join(
    f"{step},{scale},{skipped},{step}.25\n" for step, (scale, skipped) in enumerate(zip(SCALES, SKIPS, strict=True))
)
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def table(header, row, scales=SCALES, every=1):
    return header + "\n" + "".join(row.format(i * every, scale) + "\n" for i, scale in enumerate(scales))


def rows(log, columns="step, scale, skipped"):
    return [tuple(row.values()) for row in query(log.trace, f"SELECT {columns} FROM steps")]


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Wall time,Step,Value", "1700000000.5,{},{:.1f}"),
        ('"Step","a - amp/scale","a - amp/scale__MIN","a - amp/scale__MAX"', '"{0}","{1}","{1}","{1}"'),
        ("epoch,loss_scale,step,train_loss,val_loss", "0,,{0},2.5,\n0,{1},{0},,\n0,,{0},,3.5"),
        ("Global Step,Loss Scale", "{},{}"),
        ("iteration,grad_scale,logit_scale", "{},{},14.3"),
    ],
    ids=["TensorBoard", "Weights & Biases", "Lightning", "words", "a script's own"],
)
def test_skips_are_read_from_the_falls_of_the_scale(tmp_path, header, row):
    assert rows(Imported(tmp_path, table(header, row))) == list(zip(range(8), SCALES, SKIPS, strict=True))


SAVED = {
    "mark": b"\xef\xbb\xbf" + CLEAN.encode(),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big, unmarked": CLEAN.encode("utf-16-be"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "decimal commas": EUROPEAN,
    "quoted decimal commas": "\n".join('"' + line.replace(";", '","') + '"' for line in EUROPEAN.splitlines()),
    "thousands points": EUROPEAN.replace("16384", "16.384"),
    "thousands commas": CLEAN.replace("16384", '"16,384"'),
    "thousands spaces": EUROPEAN.replace("16384", "16\u00a0384"),
    "exponents": CLEAN.replace("16384", "1.6384E+04"),
    "sep line": "sep=;\n" + EUROPEAN,
    "capitals and padding": CLEAN.upper().replace(",", " , "),
    "empty rows": CLEAN.replace("\n", "\n,,,\n\n"),
    "title": 'My 6" run, step by step\n# exported\n\n' + CLEAN,
    "line end in a cell": CLEAN.replace("loss\n", "loss,remark\n").replace(".25\n", '.25,"a ""b"",\nc"\n'),
    "repeated header": CLEAN.replace("\n4,", "\nstep,scale,skipped,loss\n4,"),
    "true and false": CLEAN.replace(",1,", ",TRUE,").replace(",0,", ",False,"),
    "newest first": "\n".join([CLEAN.splitlines()[0], *CLEAN.splitlines()[:0:-1]]),
    "totals": CLEAN + "Total,212992,3,30\n",
    "cut off": CLEAN + "8,16",
}


@pytest.mark.parametrize("form", SAVED)
def test_as_people_save_it(tmp_path, form):
    expected = [(step, SCALES[step], SKIPS[step], step + 0.25) for step in range(8)]
    assert rows(Imported(tmp_path, SAVED[form]), "step, scale, skipped, loss") == expected


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize(
    ("cell", "quoted"),
    [("\U0001f600x", "\U0001f600x"), ("\ud83dx", "\ufffdx"), ("\ude00x", "\ufffdx")],
    ids=["pair", "lone high", "lone low"],
)
def test_a_utf16_surrogate_at_the_end_of_a_chunk(tmp_path, encoding, cell, quoted):
    units_in_a_chunk = 1 << 15
    before = "step,scale\n1,512".ljust(units_in_a_chunk - len("\n2,") - 1) + "\n2,"
    log = tmp_path / "log.csv"
    log.write_bytes(f"{before}{cell}\n3,512\n".encode(encoding, "surrogatepass"))
    result = run(GSANALYZE, "import", log, "-o", tmp_path / "trace.sqlite")
    assert result.returncode == 2
    assert f":3: '{quoted}' in column 'scale'" in result.stderr


@pytest.mark.parametrize("tail", [b"8", b"\x3d\xd8", b"\x3d\xd8\x00"], ids=["odd byte", "half a pair", "both"])
def test_a_utf16_character_cut_by_the_end_of_the_file_is_dropped(tmp_path, tail):
    assert rows(Imported(tmp_path, CLEAN.encode("utf-16-le") + tail)) == list(zip(range(8), SCALES, SKIPS, strict=True))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("step;scale\n1;512\n2;1.024\n", ":3: '1.024' in column 'scale' may be 1.024 or 1024"),
        ('step,scale\n1,"1,024"\n', ":2: '1,024' in column 'scale' may be 1024 or 1.024"),
        ("step,scale\n1,0,5\n", ":2: 3 cells under a header of 2"),
        ("step,scale\n\n1,#REF!\n", ":3: '#REF!' in column 'scale' is not a number"),
        ("step,scale\n1.5,8\n", ":2: '1.5' is not a step"),
        ("step,scale\n1,-8\n", ":2: '-8' is not a loss scale"),
        ('step,scale,remark\n1,8,"open\n2,8,\n', ":2: a quote opens here"),
        ("step,accuracy\n1,2.5\n", ":1: this header has a step but no loss scale"),
        ("Wall time,Step,Value\n1,1,2.75\n", ":2: 2.75 is no power of two"),
        ("Step,a - loss_scale,b - loss_scale\n1,8,4\n", ":1: both 'a - loss_scale' and 'b - loss_scale'"),
        ("step,scale\n", "shows no update"),
        ("step,scale\n1," + "8" * 2**21, ":2: the row is longer than the limit"),
        ("step,scale" + ",x" * 2**14 + "\n1,8\n", ":1: more columns than the limit of 16384"),
    ],
    ids=lambda value: value[:20],
)
def test_doubt_names_the_line_and_the_cause(tmp_path, text, message):
    assert message in refusal(tmp_path, text)


def test_the_scale_column_may_be_chosen(tmp_path):
    text = "Step,a - loss_scale,b - loss_scale,a - loss,b - loss\n1,8,1000,1,2\n"
    assert rows(Imported(tmp_path, text, "--scale-column", "b - loss_scale"), "scale, loss") == [(1000, None)]


def test_sampled_steps_give_no_rows_in_between(tmp_path):
    log = Imported(tmp_path, table("step,scale", "{},{}", [1024, 1024, 256, 256], every=50))
    assert rows(log) == [(0, 1024, 0), (50, 1024, 0), (51, 1024, 1), (52, 512, 1), (100, 256, 0), (150, 256, 0)]
    assert "151 updates, 2 seen to be skipped" in log.verdict


@pytest.mark.parametrize("column", [[2, 0, 1, 0], [2, 2, 3, 3]], ids=["per row", "so far"])
def test_a_column_that_counts_skips(tmp_path, column):
    assert Imported(tmp_path, table("step,skipped", "{},{}", [0, *column], every=10)).counts == (38, 3)


def test_runs_that_have_names_are_kept_apart(tmp_path):
    lines = (f"{run},{i},{scale}\n" for i in range(30) for run, scale in (("first", 2.0**-i), ("second", 1024)))
    log = Imported(tmp_path, "run,step,scale\n" + "".join(lines))
    assert (log.counts, log.findings) == ((30, 0), {})
    assert "several runs" in log.coverage


def ending_in_ones(scale_at, last_norm=0.5):
    """From step 10 on, the column of skips holds 1."""
    lines = (f"{i},{scale_at(i)},{int(i >= 10)},{0.5 if i < 10 else last_norm}\n" for i in range(40))
    return "step,scale,skipped,grad_norm\n" + "".join(lines)


@pytest.mark.parametrize("fall", [10, 11], ids=["scale after the step", "scale before it"])
def test_a_total_of_one_skip_is_no_spiral(tmp_path, fall):
    log = Imported(tmp_path, ending_in_ones(lambda i: 1024 if i < fall else 512))
    assert (log.counts, log.findings) == ((39, 1), {})
    assert "read as a total" in log.coverage


@pytest.mark.parametrize(
    ("scale_at", "last_norm"),
    [
        (lambda i: 2.0 ** min(10, 20 - i), 0.5),
        (lambda i: 1024, 0.5),
        (lambda i: 2 if i < 11 else 1, 0.5),
        (lambda i: 1024 if i < 11 else 512, ""),
    ],
    ids=["falling", "fixed", "floor of 1", "no norm"],
)
def test_flags_that_stay_up_are_a_spiral(tmp_path, scale_at, last_norm):
    log = Imported(tmp_path, ending_in_ones(scale_at, last_norm))
    assert (log.counts, list(log.findings)) == ((10, 30), ["death-spiral"])


@pytest.mark.parametrize(
    ("scales", "every", "finding"),
    [
        ([1024] * 20 + [2.0**power for power in range(10, -20, -1)], 1, "death-spiral"),
        ([2.0**power for power in range(16, 8, -1) for _ in range(30)], 1, "scale-ratchet"),
        ([1024, 1024, 0, 0], 100, "scale-ratchet"),
        ([2.0**power for power in range(16, 60)], 2000, "scale-runaway"),
    ],
)
def test_the_rules_of_the_scale_apply(tmp_path, scales, every, finding):
    log = Imported(tmp_path, table("step,scale", "{},{}", scales, every))
    assert list(log.findings) == [finding]
    assert "GradScaler" not in log.findings[finding]["fix"]


def test_of_several_runs_and_ranks_the_summarys_is_read(tmp_path):
    text = "run,rank,step,scale\n1,0,0,2\n2,1,0,4\n2,0,0,8\n2,1,1,4\n2,0,1,8\n"
    log = Imported(tmp_path, text)
    assert rows(log) == [(0, 8, 0), (1, 8, 0)]
    assert "several runs" in log.coverage


def test_an_export_comes_back(tmp_path):
    first = Imported(tmp_path, fairseq([4, 0, 1, 0]))
    expected = rows(first, "step, scale, skipped, loss")
    assert run(GSANALYZE, "export", first.trace, "-o", tmp_path / "out").returncode == 0
    again = Imported(tmp_path, (tmp_path / "out" / "steps.csv").read_text())
    assert (again.counts, rows(again, "step, scale, skipped, loss")) == (first.counts, expected)


def test_a_scale_that_is_a_mean_over_its_interval_counts_each_halving_once(tmp_path):
    log = Imported(tmp_path, table("step,loss_scale", "{},{}", [128, 120.4, 64, 40.3, 32], every=100))
    assert log.summary["skipped"] == 2


def test_a_loss_and_a_norm_are_enough(tmp_path):
    log = Imported(tmp_path, "step,loss,grad_norm,lr\n0,2.5,0.0,0.1\n10,1.5,0.5,0.1\n")
    assert rows(log, "step, loss, norm_post_unscale, learning_rate") == [(0, 2.5, 0, 0.1), (10, 1.5, 0.5, 0.1)]
    assert "--scale-column" in log.coverage
    assert not log.verdict.startswith("OK")


def test_epochs_are_not_taken_for_updates(tmp_path):
    assert "at least 2 updates" in Imported(tmp_path, "epoch,train_loss\n1,2.5\n2,1.5\n").verdict


@pytest.mark.parametrize("values", [[14.3 * 0.7**n for n in range(40)], [4, 2] * 40, [1.5, -0.5]])
def test_a_column_named_scale_may_be_no_loss_scale(tmp_path, values):
    log = Imported(tmp_path, table("step,scale,loss", "{},{},2.5", values))
    assert (log.counts, log.findings, log.summary["last_scale"]) == ((len(values), 0), {}, None)
    assert "do not look like a loss scale" in log.coverage


def test_the_logarithm_of_a_scale(tmp_path):
    log = Imported(tmp_path, table("step,lg_loss_scale", "{},{}", [20, 20.001, 19.001, 19.002]))
    assert (log.counts, log.summary["first_scale"]) == ((3, 1), 2**20)


def test_a_mean_norm_of_nan_under_a_scale_that_holds(tmp_path):
    text = table("step,grad_norm,loss_scale", "{},nan,{}", [150000.5, 240000.25] * 4, every=5000)
    assert not Imported(tmp_path, text).findings
