"""The report's sections: one frame or mosaic each, with its images encoded."""

from collections.abc import Mapping
from dataclasses import dataclass

from napari_pcle_sr.data.redaction import RedactedRecording
from napari_pcle_sr.evaluation.comparison import Comparison, FrameComparison
from napari_pcle_sr.findings import (
    Finding,
    ImageExtent,
    create_mosaic_finding,
    get_frame_extent,
    get_mosaic_extent,
    stitch_finding_mosaic,
)
from napari_pcle_sr.pictures import ScaleBar, compute_scale_bar, render_panes, render_rgb
from napari_pcle_sr.report.standalone import encode_data_uri


@dataclass(frozen=True)
class ReportSection:
    """One frame or mosaic. An unmarked frame has a finding with no note and no drawings."""

    finding: Finding
    heading: str
    extent: ImageExtent
    scale_bar: ScaleBar | None
    image_uris: dict[str, str]  # data URIs, by label
    scores: dict[str, dict[str, float]]  # by method, then by metric

    @property
    def is_mosaic(self) -> bool:
        return self.finding.mosaic_last_frame is not None

    @property
    def anchor(self) -> str:
        """The section's HTML id."""
        first, last = self.finding.key
        return f"mosaic-{first}-{last}" if self.is_mosaic else f"frame-{first}"


def build_frame_section(
    comparison: Comparison,
    finding: Finding,
    frame: FrameComparison,
    labels: Mapping[str, str] | None,
) -> ReportSection:
    """Encode the images of `labels`, or all images, of a frame of a redacted comparison."""
    recording = comparison.recording
    assert isinstance(recording, RedactedRecording)
    images = {label: frame.images[label] for label in labels or frame.images}
    return ReportSection(
        finding,
        finding.format_position(recording.times),
        get_frame_extent(comparison),
        None if recording.redaction.keep_outside else compute_scale_bar(comparison),
        {label: encode_data_uri(pane) for label, pane in render_panes(comparison, images).items()},
        {name: result.scores for name, result in frame.outcomes.items()},
    )


def build_mosaic_section(comparison: Comparison, finding: Finding) -> ReportSection:
    """Stitch and encode the mosaic of `finding`, from a redacted comparison."""
    mosaic = stitch_finding_mosaic(comparison, finding)
    return ReportSection(
        finding,
        create_mosaic_finding(mosaic).format_position(None),
        get_mosaic_extent(comparison, mosaic),
        compute_scale_bar(comparison, mosaic.image.shape[1]),
        {comparison.methods[-1]: encode_data_uri(render_rgb(comparison, mosaic.image))},
        {},
    )
