"""Messages, option checks and lazy imports. Importing this costs next to nothing."""

from anytile._caller import user_frame, user_line
from anytile._lazy import lazy_exports
from anytile._options import check_options
from anytile._registry import missing_extra
from anytile._text import count as count_text
from anytile._text import size as size_text

__all__ = [
    "check_options",
    "count_text",
    "lazy_exports",
    "missing_extra",
    "size_text",
    "user_frame",
    "user_line",
]
