"""Batch generation. A step's batch depends on the seed and the step, not on the process."""

import gc
import multiprocessing
import os
import sys
from collections.abc import Iterator

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

from napari_pcle_sr.training.tasks.base import TrainingBatch, TrainingTask

MAX_WORKERS = 16


class _BatchDataset(Dataset[TrainingBatch]):
    """Map a step index to its batch."""

    def __init__(self, task: TrainingTask) -> None:
        self._task = task

    def __getitem__(self, step: int) -> TrainingBatch:
        return self._task.sample_batch(np.random.default_rng([self._task.recipe.seed, 1, step]))


def create_data_loader(task: TrainingTask, steps: range) -> Iterator[TrainingBatch]:
    """Return an iterator over the batches of `steps`, on the task's device."""
    worker_count = _choose_worker_count(task.device)
    loader = DataLoader(
        _BatchDataset(task),
        batch_size=None,
        sampler=steps,
        num_workers=min(worker_count, len(steps)),
        multiprocessing_context="fork" if worker_count else None,
        worker_init_fn=_freeze_inherited_objects,
    )
    return map(task.move_to_device, loader)


def _freeze_inherited_objects(worker_index: int) -> None:
    """Keep a forked worker from collecting an inherited CUDA tensor, which would crash it."""
    gc.freeze()


def _choose_worker_count(device: str) -> int:
    """Use the spare cores for a GPU, which consumes batches faster than one core generates them.

    Workers are forked to share the images. That is safe only on Linux, and a daemon process,
    such as a Dask worker, may not have children.
    """
    if device == "cpu" or sys.platform != "linux" or multiprocessing.current_process().daemon:
        return 0
    cores_per_gpu = len(os.sched_getaffinity(0)) // max(torch.cuda.device_count(), 1)
    return min(max(cores_per_gpu - 1, 0), MAX_WORKERS)
