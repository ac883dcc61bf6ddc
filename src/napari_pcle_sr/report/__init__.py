"""A comparison as a self-contained HTML page that makes no network request."""

from napari_pcle_sr.report.page import save_report

__all__ = ["save_report"]
