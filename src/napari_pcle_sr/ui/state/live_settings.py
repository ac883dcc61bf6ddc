"""The Live dock's settings, which outlast each session."""

from dataclasses import fields
from typing import Any

from napari_pcle_sr.core.options import Options
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.live.options import LiveOptions
from napari_pcle_sr.live.session import LiveSession
from napari_pcle_sr.live.source import PushSource
from napari_pcle_sr.live.source_names import SourceLike

START_SETTINGS = ("camera_options", "loop")  # a running session cannot change these
CALIBRATION_SETTINGS = ("kind", "flat", "dark", "calibration")


class LiveSettings:
    """The options of `session`, before it starts, or the defaults.

    Attributes
    ----------
    values : dict
        The fields of `LiveOptions`, `LoadOptions` and `Options`, and "redaction".
    """

    def __init__(self, session: LiveSession | None = None) -> None:
        session = session or LiveSession(PushSource())
        self.values: dict[str, Any] = {
            **dict(session.live_options),
            **dict(session.load_options),
            **{field.name: getattr(session.options, field.name) for field in fields(Options)},
            "redaction": session.redaction,
        }

    def create_session(self, source: SourceLike, **changes: Any) -> LiveSession:
        """Create a session with these settings and `changes`, or raise `InputError`."""
        values = self.values | changes
        return LiveSession(
            source,
            LiveOptions(**{name: values[name] for name in LiveOptions.model_fields}),
            LoadOptions(**{name: values[name] for name in LoadOptions.model_fields}),
            Options(**{field.name: values[field.name] for field in fields(Options)}),
            values["redaction"],
        )

    def change_value(self, name: str, value: Any, session: LiveSession | None) -> None:
        """Validate and store one value, and apply it to `session`."""
        changes = {name: value} | ({"flat": None, "dark": None} if name == "calibration" else {})
        self.create_session(PushSource(), **changes)
        if session and name not in START_SETTINGS:
            session.update_options(**changes)
        self.values |= changes

    def copy_calibration(self, session: LiveSession) -> None:
        """Keep what `session` has captured, for the next session on the same source."""
        self.values |= {name: getattr(session.load_options, name) for name in CALIBRATION_SETTINGS}

    def forget_probe(self) -> None:
        """Reset the values that describe one probe on one camera."""
        defaults = LiveSettings().values
        names = (*LoadOptions.model_fields, "method", "redaction")
        self.values |= {name: defaults[name] for name in names}
