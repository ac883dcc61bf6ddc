"""Convert recordings from file to file, locally or on a cluster, resuming an interrupted run."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, as_completed
from dataclasses import dataclass, replace
from pathlib import Path
from traceback import format_exc

from napari_pcle_sr.batch import resume_manifest
from napari_pcle_sr.batch.options import ConversionOptions
from napari_pcle_sr.batch.planning import ConversionJob
from napari_pcle_sr.batch.resume_keys import compute_resume_keys
from napari_pcle_sr.core.atomic import check_output_path, guarded_write, remove_partial_files
from napari_pcle_sr.core.errors import CancelledError, InputError, PcleError
from napari_pcle_sr.data.recording import Kind
from napari_pcle_sr.data.redaction import detect_identifiers, redact_recording
from napari_pcle_sr.data.saturation import list_recording_notes
from napari_pcle_sr.io.load import load_recording
from napari_pcle_sr.io.save import get_output_path, write_frames
from napari_pcle_sr.io.writers import get_suffix
from napari_pcle_sr.methods.result import Result

__all__ = ["ConversionOptions", "ConversionResult", "convert_recording", "convert_recordings"]


@dataclass(frozen=True)
class ConversionResult:
    """The outcome of one job."""

    job: ConversionJob
    output_path: Path | None = None  # None after an error, and for a skipped table
    resumed: bool = False  # whether an earlier run wrote the output
    notes: tuple[str, ...] = ()
    kind: Kind | None = None
    sources: tuple[Path, ...] = ()  # the files that were read, with the companion files
    error: str | None = None
    traceback: str | None = None  # printed only with --debug, as it may identify a patient


def convert_recording(
    job: ConversionJob, conversion: ConversionOptions, overwrite: bool = False
) -> ConversionResult:
    """Run one job, unless its output is up to date.

    Parameters
    ----------
    job : ConversionJob
    conversion : ConversionOptions
    overwrite : bool, default False
        Replace an existing output that is not up to date.

    Returns
    -------
    ConversionResult
        A failure is returned, not raised, so that no worker logs a file name.
    """
    try:
        return _run_job(job, conversion, overwrite)
    except CancelledError:
        raise
    except Exception as error:
        return ConversionResult(job, error=_describe_error(error, job), traceback=format_exc())


def convert_recordings(
    jobs: Sequence[ConversionJob],
    conversion: ConversionOptions,
    overwrite: bool = False,
    executor: Executor | None = None,
) -> Iterator[ConversionResult]:
    """Run `convert_recording` on every job.

    Parameters
    ----------
    jobs : sequence of ConversionJob
    conversion : ConversionOptions
    overwrite : bool, default False
    executor : Executor, optional
        Runs the jobs. Default: they run sequentially in this process.

    Yields
    ------
    ConversionResult
        In order of completion.
    """
    output_paths = [get_output_path(job.output, count) for job in jobs for count in (1, 2)]
    remove_partial_files(output_paths)
    if executor is None:
        yield from (convert_recording(job, conversion, overwrite) for job in jobs)
        return
    futures = {executor.submit(convert_recording, job, conversion, overwrite): job for job in jobs}
    for future in as_completed(futures):
        try:
            result = future.result()
        except Exception as error:  # the job killed several workers, or the connection was lost
            message = f"{futures[future].label} was lost on the cluster ({type(error).__name__})."
            result = ConversionResult(futures[future], error=message)
        yield result
    remove_partial_files(output_paths)  # a worker may have been killed


def _run_job(
    job: ConversionJob, conversion: ConversionOptions, overwrite: bool
) -> ConversionResult:
    """Load, reconstruct and write one recording, and write its resume record."""
    try:
        recording = load_recording(job.files, conversion.load_options)
    except InputError:
        if job.is_optional:
            return ConversionResult(job, notes=("Skipped, as it is not a table of fibre signals.",))
        raise
    output_path = get_output_path(job.output, len(recording))
    inputs = (*recording.sources, *filter(None, [conversion.options.weights]))
    # Results from fibre data contain nothing from outside the bundle.
    is_redacted = not conversion.redaction.keep_outside and (
        not recording.modality.has_fibres or bool(detect_identifiers(recording)[1])
    )
    keys = compute_resume_keys(conversion, inputs, is_redacted)
    outcome = ConversionResult(job, output_path, kind=recording.kind, sources=recording.sources)
    if resume_manifest.is_up_to_date(output_path, keys):
        return replace(outcome, resumed=True)
    if not overwrite and resume_manifest.is_up_to_date(
        output_path, compute_resume_keys(conversion, inputs)
    ):
        raise InputError(
            f"The existing output, {output_path.name}, is not redacted; add --overwrite to replace"
            " it, or --keep-outside to keep it."
        )
    with guarded_write(output_path, overwrite, recording.sources) as partial_path:
        result = Result(
            redact_recording(recording, conversion.redaction), conversion.method, conversion.options
        )
        write_frames(result, partial_path, get_suffix(job.output))
        check_output_path(output_path, overwrite)  # a concurrent run's output keeps its record
        # Written before the rename, so that a kill cannot leave a complete output with no record.
        resume_manifest.write_record(
            output_path, keys[resume_manifest.RECORD_VERSION], partial_path
        )
    return replace(outcome, notes=list_recording_notes(recording))


def _describe_error(error: Exception, job: ConversionJob) -> str:
    """Describe a failure without quoting an unexpected exception, which may hold metadata."""
    if isinstance(error, PcleError):
        return _prefix_label(str(error), Path(job.label))
    if isinstance(error, OSError) and error.strerror:
        return f"{job.label} failed unexpectedly ({error.strerror})."
    return (
        f"{job.label}: internal error ({type(error).__name__}). This is a bug in napari-pcle-sr;"
        " run the command again with --debug for a traceback."
    )


def _prefix_label(message: str, label: Path) -> str:
    """Start `message` with the recording's path relative to the input directory."""
    if message.startswith((f"{label.name} ", f"{label.name}:")):
        return f"{label}{message.removeprefix(label.name)}"
    return f"{label}: {message}"
