"""Where a launch's time went: the `Report`, and its text, trace and picture."""

from anytile._report.report import ActorReport, ChannelReport, LinkReport, Mark, Report, Timeline

__all__ = ["ActorReport", "ChannelReport", "LinkReport", "Mark", "Report", "Timeline"]
