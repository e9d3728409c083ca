"""Every result has what GitHub's code scanning wants: a path from the repository's root, a line and a fingerprint."""

import json
import re

import pytest

from support import GSANALYZE, edit_trace, run
from synthetic import scaled_steps, write_run


def write_trace(repository, steps=60, fault_from=20):
    """A forward NaN, with its line in src/train.py, and a spiral, which has no line of its own."""
    (repository / "src").mkdir(parents=True)
    (repository / ".git").write_text("gitdir: elsewhere")
    script, trace = repository / "src/train.py", repository / "trace.sqlite"
    script.touch()
    write_run(
        trace, lambda: scaled_steps(steps, lambda step: 0.1, lambda step: "forward" if step >= fault_from else None)
    )
    edit_trace(trace, f"UPDATE sites SET file = '{script}'; UPDATE origins SET site = 23, op = 'exp'")
    return trace


def results_of(trace, cwd):
    result = run(GSANALYZE, "report", "--format", "sarif", trace, cwd=cwd)
    assert result.returncode == 1, result.stderr
    results = {each["ruleId"]: each for each in json.loads(result.stdout)["runs"][0]["results"]}
    assert set(results) == {"death-spiral", "nonfinite-forward"}
    return results


def places_of(results):
    places = [each["locations"][0]["physicalLocation"] for each in results.values()]
    assert all(place["artifactLocation"]["uriBaseId"] == "SRCROOT" for place in places)
    return {(place["artifactLocation"]["uri"], place["region"]["startLine"]) for place in places}


def fingerprints_of(results):
    return {rule: each["partialFingerprints"]["primaryLocationLineHash"] for rule, each in results.items()}


@pytest.mark.parametrize("cwd", ["repository", "repository/src", "."])
def test_paths_start_at_the_root_wherever_the_report_is_made(tmp_path, cwd):
    assert places_of(results_of(write_trace(tmp_path / "repository"), tmp_path / cwd)) == {("src/train.py", 23)}


def test_a_link_to_the_repository_is_seen_through(tmp_path):
    trace = write_trace(tmp_path / "repository")
    (tmp_path / "link").symlink_to("repository")
    edit_trace(trace, f"UPDATE sites SET file = '{tmp_path}/link/src/train.py'")
    assert places_of(results_of(trace, tmp_path / "link")) == {("src/train.py", 23)}


def test_a_result_without_a_line_goes_to_the_top_of_the_script(tmp_path):
    trace = write_trace(tmp_path)
    edit_trace(trace, "DELETE FROM sites")
    assert places_of(results_of(trace, tmp_path / "src")) == {("src/train.py", 1)}


def test_a_cell_is_named_in_the_message_and_its_number_is_no_part_of_the_fingerprint(tmp_path):
    trace, fingerprints = write_trace(tmp_path), []
    for number in (5, 9):
        edit_trace(trace, f"UPDATE sites SET file = 'Cell In[{number}]'; UPDATE processes SET script = 'notebook'")
        results = results_of(trace, tmp_path)
        assert places_of(results) == {("trace.sqlite", 1)}
        assert results["nonfinite-forward"]["message"]["text"].startswith(f"Cell In\\[{number}\\], line 23: ")
        fingerprints.append(fingerprints_of(results))
    assert fingerprints[0] == fingerprints[1]


def test_a_fingerprint_outlasts_a_move_and_another_run_but_not_another_fault(tmp_path):
    first = fingerprints_of(results_of(write_trace(tmp_path / "one"), tmp_path / "one"))
    assert len(set(first.values())) == 2
    assert all(re.fullmatch(r"[0-9a-f]{16}:1", each) for each in first.values())

    trace = write_trace(tmp_path / "two", steps=90, fault_from=33)
    edit_trace(trace, "UPDATE sites SET line = line + 7")
    assert fingerprints_of(results_of(trace, tmp_path / "two")) == first
    edit_trace(trace, "UPDATE sites SET source = 'another()'")
    assert fingerprints_of(results_of(trace, tmp_path / "two"))["nonfinite-forward"] != first["nonfinite-forward"]


def test_lines_that_read_alike_have_fingerprints_of_their_own(tmp_path):
    trace = write_trace(tmp_path)
    edit_trace(
        trace,
        """
        UPDATE sites SET source = 'x = x.exp()';
        INSERT INTO origins (process, id, phase, module, op, site) VALUES (1, 4, 'forward', 1, 'exp', 10);
        INSERT INTO patterns SELECT process, id + 100, position, kind, site, optimizer, scaler, flags,
            CASE kind WHEN 'origin' THEN 4 ELSE detail END, trailing FROM patterns;
        UPDATE records SET origin = 4, pattern = pattern + 100 WHERE step > 40;
        """,
    )
    results = json.loads(run(GSANALYZE, "report", "--format", "sarif", trace, cwd=tmp_path).stdout)["runs"][0][
        "results"
    ]
    alike = {
        each["locations"][0]["physicalLocation"]["region"]["startLine"]: fingerprints_of({0: each})[0]
        for each in results
        if each["ruleId"] == "nonfinite-forward"
    }
    assert alike == {10: alike[10][:16] + ":1", 23: alike[10][:16] + ":2"}
