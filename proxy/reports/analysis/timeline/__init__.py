"""A session's calls with what each one sent, strung into conversations.

`contents` has the pieces that requests are made of, and `steps` the calls that send them. `reading` gets both from the
store, and `threads` works out which call follows which. `news` says what each one added, and `built_in` reads
the calls of a provider's own tools.
"""

from proxy.reports.analysis.timeline.reading import read_step, read_timeline
from proxy.reports.analysis.timeline.steps import Step, Thread, Timeline, ToolUse, shared_length

__all__ = ["Step", "Thread", "Timeline", "ToolUse", "read_step", "read_timeline", "shared_length"]
