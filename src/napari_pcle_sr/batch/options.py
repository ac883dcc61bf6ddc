"""The options of a batch conversion."""

from dataclasses import dataclass, field

from napari_pcle_sr.core.options import Options
from napari_pcle_sr.data.redaction import RedactionOptions
from napari_pcle_sr.io.load_options import LoadOptions


@dataclass(frozen=True)
class ConversionOptions:
    """How every recording of a batch is loaded and reconstructed.

    Attributes
    ----------
    method : str, optional
        Default: the default method for each recording's kind.
    options : Options
    load_options : LoadOptions
        Must name files, not hold arrays, so that a resumed run can detect changes to them.
    redaction : RedactionOptions
    """

    method: str | None = None
    options: Options = field(default_factory=Options)
    load_options: LoadOptions = field(default_factory=LoadOptions)
    redaction: RedactionOptions = field(default_factory=RedactionOptions)
