"""The dialogs that precede every export of images from the Reconstruct dock."""

from collections.abc import Callable

from qtpy.QtWidgets import QWidget

from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.ui.state.session import ReconstructionSession
from napari_pcle_sr.ui.widgets.redaction_dialog import ask_for_redaction


def confirm_redaction(
    parent: QWidget, session: ReconstructionSession, on_confirmed: Callable[[], object]
) -> None:
    """Preview and edit `session.redaction`, and then call `on_confirmed`."""
    source = session.loader.source
    assert session.recording

    def apply_redaction(redaction: RedactionOptions) -> None:
        if session.loader.source is source:  # another may have finished loading meanwhile
            session.set_redaction(redaction)
            on_confirmed()

    frame_index = session.scheduler.displayed_index
    ask_for_redaction(parent, session.recording, session.redaction, apply_redaction, frame_index)
