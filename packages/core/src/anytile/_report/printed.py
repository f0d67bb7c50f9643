import os

from anytile._options import JSON_VARIABLE
from anytile._report.report import Report


def report_text(report: Report) -> str:
    """As a command prints it: in words or, under `--json`, as JSON."""
    return report.to_json() if os.environ.get(JSON_VARIABLE) else str(report)
