"""Exceptions whose message is one sentence for the user.

None derives from RuntimeError, which napari's generator workers suppress.
"""


class PcleError(Exception):
    """An error that the user can act on. Interfaces show its message without a traceback."""


class InputError(PcleError, ValueError):
    """The input data or an option is invalid."""


class CancelledError(Exception):
    """Raised by a progress callback to cancel the task that reports to it."""
