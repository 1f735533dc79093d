"""What the suites have in common."""

import pytest


def pytest_unconfigure(config: pytest.Config) -> None:
    """End on the same line whatever happened; pytest's own leaves out the counts that are zero."""
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if isinstance(reporter, pytest.TerminalReporter):
        passed, failed, broken = (
            len(reporter.stats.get(outcome, [])) for outcome in ("passed", "failed", "error")
        )
        reporter.write_line(f"{passed} passed, {failed + broken} failed")
