"""Compares a report with the labels in a script; cases/README.md explains them."""


def label(source, key):
    prefix = f"# {key}:"
    return [line.removeprefix(prefix).split() for line in source.splitlines() if line.startswith(prefix)]


def options_of(source):
    return tuple(word for words in label(source, "options") for word in words)


def expectations(source, path):
    wanted = []
    for finding_id, *pairs in label(source, "expect"):
        fields = {"id": finding_id, **dict(pair.split("=", 1) for pair in pairs)}
        if "line" in fields:
            marked = (number for number, line in enumerate(source.splitlines(), 1) if line.endswith("# @fault"))
            fields |= {"line": str(next(marked)), "file": str(path)}
        wanted.append(fields)
    return [fields for fields in wanted if fields["id"] != "none"]


def check_findings(source, path, findings):
    wanted = expectations(source, path)
    for fields in wanted:
        given = [{key: str(finding[key]) for key in fields} for finding in findings if finding["id"] == fields["id"]]
        assert given, f"missed {fields}; got {[finding['message'] for finding in findings]}"
        assert all(place == fields for place in given), f"wanted {fields}, got {given}"
    exact = [(each["id"], each["layer"], each["op"], each["file"], each["line"]) for each in findings if each["op"]]
    assert len(set(exact)) == len(exact), f"two findings at one place: {exact}"
    expected = {fields["id"] for fields in wanted}
    permitted = expected.union(*label(source, "allow"))
    for finding in findings:
        beside_a_fault = wanted and (finding["severity"] == "note" or finding["caused_by"] in expected)
        assert finding["id"] in permitted or beside_a_fault, f"false alarm: {finding['id']}: {finding['message']}"


def check_wording(source, report):
    for (verdict,) in label(source, "verdict"):
        assert report["summary"]["verdict"] == verdict, report["verdict"]
        assert report["verdict"].startswith(f"{verdict.upper()}: ")
    words = [finding[key] for finding in report["findings"] for key in ("message", "fix")]
    words += [row["text"] for finding in report["findings"] for row in finding["evidence"]]
    said = " ".join([report["verdict"].partition(".py:")[2] or report["verdict"], *words, *report["coverage"]])
    for phrase in label(source, "says"):
        assert " ".join(phrase) in said
    for phrase in label(source, "never says"):
        assert " ".join(phrase) not in said
