"""Options of a live session, shared by the API, the command and the dock."""

from pydantic import Field

from napari_pcle_sr.core.validation import ValidatedModel


class LiveOptions(ValidatedModel):
    """Options of a `LiveSession`.

    Parameters
    ----------
    method : str, optional
        Default: "fusion", or "live" for data that has no such method.
    stitch : bool, default True
        Grow a mosaic from the results.
    duration : float, optional
        Stop this many seconds after the first frame. Default: when the source ends.
    loop : bool, default False
        Replay a recording again each time it ends.
    camera_options : str, optional
        FFmpeg's options for the camera, as NAME=VALUE pairs separated by commas.
    """

    method: str | None = Field(
        default=None, description="Default: fusion, or live for capsule frames."
    )
    stitch: bool = Field(default=True, description="Grow a mosaic from the results.")
    duration: float | None = Field(
        default=None, gt=0, allow_inf_nan=False, description="Stop after this many seconds."
    )
    loop: bool = Field(default=False, description="Replay a recording again each time it ends.")
    camera_options: str | None = Field(
        default=None,
        pattern=r"^(\s*\w+=[^,]+(,|$))*$",
        description="FFmpeg's device options, such as video_size=1280x720,framerate=30.",
    )
