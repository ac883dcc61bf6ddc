"""Console output. Results go to stdout; progress, notes and errors go to stderr."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import Progress, RenderableColumn, TaskID
from rich.text import Text

from napari_pcle_sr.core.progress import observe_progress
from napari_pcle_sr.data.recording import Recording
from napari_pcle_sr.data.saturation import list_recording_notes

stdout_console, stderr_console = Console(soft_wrap=True), Console(stderr=True, soft_wrap=True)


def print_message(message: object, style: str = "", console: Console = stdout_console) -> None:
    """Print `message` literally: Rich markup is not parsed, and control characters become "?"."""
    text = "".join(character if character.isprintable() else "?" for character in str(message))
    console.print(Text(text.encode(console.encoding, "replace").decode(console.encoding), style))


def print_notes(notes: Iterable[str]) -> None:
    """Print each note to stderr, dimmed."""
    for note in notes:
        print_message(note, "dim", stderr_console)


def print_recording_notes(recording: Recording) -> None:
    """Print the recording's name and kind, and the loader's notes, to stderr."""
    print_notes([f"{recording.name}: {recording.kind.label}.", *list_recording_notes(recording)])


def print_error(message: object) -> None:
    """Print `message` to stderr, in red."""
    print_message(message, "red", stderr_console)


@contextmanager
def show_progress_bars() -> Iterator[Callable[[str], None]]:
    """Show one progress bar per reported stage. Yields a setter for the status text next to it."""
    task_ids: dict[str, TaskID] = {}
    status_text = Text()
    with Progress(
        *Progress.get_default_columns(),
        RenderableColumn(status_text),
        console=stderr_console,
        transient=True,
        disable=not stderr_console.is_terminal,
        redirect_stdout=stdout_console.is_terminal,
    ) as progress:

        def set_status(text: str) -> None:
            status_text.plain = text

        def update_bar(stage: str, completed: int, total: int) -> None:
            if stage not in task_ids:
                task_ids[stage] = progress.add_task(stage)
            progress.update(
                task_ids[stage], completed=completed, total=total, visible=completed < total
            )

        with observe_progress(update_bar):
            yield set_status
