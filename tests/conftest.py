"""Ends the output with one plain line of totals, below pytest's list of what failed and what was skipped."""


def pytest_unconfigure(config):
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter is None or hasattr(config, "workerinput") or config.option.collectonly:
        return
    count = {key: len(reporter.stats.get(key, [])) for key in ("passed", "failed", "error", "skipped")}
    if count["skipped"]:
        reporter.write_line(f"{count['skipped']} skipped, for the reasons above")
    reporter.write_line(f"{count['passed']} passed, {count['failed'] + count['error']} failed")
