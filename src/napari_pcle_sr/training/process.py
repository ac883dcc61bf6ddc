"""Training in a child process, for callers that have loaded OpenGL.

A torch optimiser imports Triton, whose LLVM crashes a process in which Mesa has loaded its own.
The child is a new interpreter: `multiprocessing` would run the caller's main script again.

The parent writes one JSON request to the child's stdin. The child writes JSON lines of
``[message type, payload]`` to its stdout, including a periodic progress message. That message
lets the parent cancel at any time, and its failure tells the child that the parent has exited.
"""

import json
import os
import subprocess
import sys
import threading
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, BinaryIO

from napari_pcle_sr.core.atomic import remove_partial_files
from napari_pcle_sr.core.devices import is_out_of_memory, load_torch
from napari_pcle_sr.core.errors import PcleError
from napari_pcle_sr.core.progress import observe_progress, report_progress
from napari_pcle_sr.training.recipe import LossCallback, LossPoint, Recipe, get_checkpoint_path

HEARTBEAT_INTERVAL_S = 0.05


def train_in_subprocess(
    recipe: Recipe, output_path: Path, on_point: LossCallback, *, overwrite: bool = False
) -> Path:
    """Run `train` in a child process, which ends when this call or this process ends.

    Progress is reported on the calling thread. If the progress callback raises an exception
    to cancel, the child is killed and its last checkpoint remains.

    Parameters
    ----------
    recipe : Recipe
    output_path : Path
        The weights file to write.
    on_point : callable
        Receives each `LossPoint`.
    overwrite : bool, default False
        Replace an existing `output_path`.

    Returns
    -------
    Path
        `output_path`.

    Raises
    ------
    PcleError
        If `train` raised one, or the child ended without a result.
    """
    request = {"recipe": asdict(recipe), "out": output_path, "overwrite": overwrite}
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin
        assert process.stdout
        try:
            with process.stdin:
                process.stdin.write(json.dumps(request, default=str).encode())
            for line in process.stdout:
                match json.loads(line):
                    case "progress", [stage, completed, total]:
                        report_progress(stage, completed, total)
                    case "loss", fields:
                        on_point(LossPoint(**fields))
                    case "finished", _:
                        return output_path
                    case "user error", message:
                        raise PcleError(message)
                    case "out of memory", _:
                        raise MemoryError
                    case "internal error", message:
                        raise ChildProcessError(message)
            raise PcleError(
                f"The training process ended unexpectedly, with exit code {process.wait()}."
            )
        finally:
            process.kill()
            process.wait()
            remove_partial_files([output_path, get_checkpoint_path(output_path)])


class _ParentConnection:
    """The child's end of the message pipe."""

    def __init__(self, pipe: BinaryIO) -> None:
        self._pipe, self._lock = pipe, threading.Lock()
        self._progress = ("Loading PyTorch", 0, 0)

    def send_message(self, message_type: str, payload: Any = None) -> None:
        """Write one message, or exit immediately if the parent has closed the pipe."""
        try:
            with self._lock:
                self._pipe.write(f"{json.dumps([message_type, payload])}\n".encode())
                self._pipe.flush()
        except OSError:
            os._exit(1)

    def set_progress(self, stage: str, completed: int, total: int) -> None:
        self._progress = (stage, completed, total)

    def send_heartbeats(self) -> None:
        while True:
            self.send_message("progress", self._progress)
            time.sleep(HEARTBEAT_INTERVAL_S)


def main() -> None:
    """Serve one request as the child process."""
    request = json.load(sys.stdin.buffer)
    connection = _ParentConnection(os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
    with Path(os.devnull).open("wb") as null_device:  # library output would corrupt the messages
        os.dup2(null_device.fileno(), sys.stdout.fileno())
    threading.Thread(target=connection.send_heartbeats, daemon=True).start()
    try:
        load_torch()
        from napari_pcle_sr.training.run import train

        with observe_progress(connection.set_progress):
            train(
                Recipe(**request["recipe"]),
                request["out"],
                lambda point: connection.send_message("loss", asdict(point)),
                overwrite=request["overwrite"],
            )
    except PcleError as error:
        connection.send_message("user error", str(error))
    except Exception as error:  # not printed, because its text may name a file
        message_type = "out of memory" if is_out_of_memory(error) else "internal error"
        connection.send_message(message_type, f"{type(error).__name__}: {error}")
    else:
        connection.send_message("finished")


if __name__ == "__main__":
    main()
