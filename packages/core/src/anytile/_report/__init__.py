"""Where a launch's time went: the `Report`, and its text, trace and picture."""

from anytile._report.printed import report_text
from anytile._report.report import ActorReport, CardModel, ChannelReport, LinkReport, Mark, Report, Timeline

__all__ = [
    "ActorReport",
    "CardModel",
    "ChannelReport",
    "LinkReport",
    "Mark",
    "Report",
    "Timeline",
    "report_text",
]
