"""What a review exports: a report, an image and videos, with its pixel size and redaction."""

from dataclasses import replace
from pathlib import Path

from napari_pcle_sr.core.errors import InputError
from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.evaluation.comparison import SOURCE, Comparison
from napari_pcle_sr.findings import Finding
from napari_pcle_sr.io.load import load_recording
from napari_pcle_sr.io.load_options import LoadOptions
from napari_pcle_sr.io.save import check_suffix, save
from napari_pcle_sr.pictures import create_video_frames
from napari_pcle_sr.review.display import get_captions, get_original_label, render_finding
from napari_pcle_sr.review.document import Review


def select_review_methods(comparison: Comparison, method: str | None = None) -> Comparison:
    """Return the comparison of the baseline, if any, and `method`. Default: its last method."""
    original, method = get_original_label(comparison), method or comparison.methods[-1]
    if method == original:
        raise InputError(f"method must not be '{method}', which gives the original image.")
    comparison.get_method_options(method)  # rejects an unknown name
    return comparison.with_methods(name for name in (original, method) if name != SOURCE)


class ReviewExporter:
    """Writes files of a review as it is now. They show the images as Original and Enhanced.

    Parameters
    ----------
    review : Review
    method : str, optional
        Gives the enhanced images. Default: the default method for the recording.
    options : Options, optional
    recording : Recording, optional
        The review's recording, if it is loaded already or needs `LoadOptions`.
    keep_outside : bool, default False
        Keep burnt-in text. The review's boxes are redacted in either case.
    """

    def __init__(
        self,
        review: Review,
        method: str | None = None,
        options: Options | None = None,
        *,
        recording: Recording | None = None,
        keep_outside: bool = False,
    ) -> None:
        self._state = state = review.state
        recording = recording or load_recording(review.files, LoadOptions(kind=state.kind))
        recording = replace(recording, pixel_size=state.pixel_size or recording.pixel_size)
        self._comparison = select_review_methods(Comparison(recording, options=options), method)
        self._redaction = RedactionOptions(keep_outside=keep_outside, boxes=state.boxes)

    def save_report(
        self,
        path: str | Path,
        *,
        view: Finding | None = None,
        title: str = "",
        note: str = "",
        overwrite: bool = False,
    ) -> Path:
        """Write an HTML report of every finding, and return its path.

        `view` is the frame or mosaic on screen. A mosaic is added to the findings, and a frame is
        shown if there are none. The other parameters are those of `sr.save_report`.
        """
        from napari_pcle_sr.report import save_report

        findings = {finding.key: finding for finding in self._state.findings}
        if view and view.mosaic_last_frame:
            findings.setdefault(view.key, view)
        return save_report(
            self._comparison,
            path,
            None if findings else [view.frame if view else self._state.position],
            findings=findings.values(),
            labels=get_captions(self._comparison),
            title=title,
            note=note,
            redaction=self._redaction,
            overwrite=overwrite,
        )

    def save_image(self, path: str | Path, finding: Finding, *, overwrite: bool = False) -> Path:
        """Write a frame or a mosaic with its drawings to a .png file, and return its path."""
        check_suffix(Path(path), (".png",))
        image = render_finding(self._comparison.redact(self._redaction), finding)
        return save(image, path, overwrite=overwrite, inputs=self._comparison.recording.sources)

    def save_video(
        self,
        path: str | Path,
        frame_range: range | None = None,
        *,
        side_by_side: bool = False,
        overwrite: bool = False,
    ) -> Path:
        """Write the enhanced frames to an .mp4 file, and return its path.

        `frame_range` selects consecutive frames, and `side_by_side` adds the original.
        """
        check_suffix(Path(path), (".mp4",))
        comparison = self._comparison.redact(self._redaction)
        if side_by_side:
            frames = create_video_frames(
                lambda index: render_finding(comparison, Finding(frame=index)), len(comparison)
            )
        else:
            frames = comparison.get_result(comparison.methods[-1])
        return save(
            frames,
            path,
            overwrite=overwrite,
            inputs=comparison.recording.sources,
            times=comparison.recording.times,
            frame_range=frame_range,
        )
