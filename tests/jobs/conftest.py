"""Jobs are started as in the tests of the gstrace program."""

from cli.conftest import in_own_folder, start, trace

__all__ = ["in_own_folder", "start", "trace"]
