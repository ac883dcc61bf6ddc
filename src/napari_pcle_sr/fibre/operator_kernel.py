"""The compiled product of `FixedWidthOperator`. A separate module, as Numba is slow to import.

The product is memory-bound. SciPy reads more bytes: it stores 32-bit indices and every weight.
"""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.jit import compile_kernel


@compile_kernel()
def csr_matvec(
    row_runs: Array,
    columns: Array,
    weights: Array,
    weight_slots: tuple[int, ...],
    vector: Array,
    out: Array,
) -> None:
    """Multiply `vector` by a matrix whose m non-empty rows each have k weights that sum to 1.

    Parameters
    ----------
    row_runs : ndarray, shape (r, 2)
        Start and stop of each run of non-empty rows.
    columns : ndarray, shape (m * k,)
        Column indices.
    weights : ndarray, shape (m * (k - 1),)
        Each row's weights except the first, which is implied by their sum.
    weight_slots : tuple of length k - 1
        Only its length is used: Numba treats that as a compile-time constant.
    vector : ndarray, shape (columns,)
    out : ndarray, shape (rows,)
        Receives the product; empty rows are set to 0.
    """
    weight_count, completed_rows, previous_stop = len(weight_slots), 0, 0
    for start, stop in row_runs:
        out[previous_stop:start] = 0
        run_out = out[start:stop]
        run_columns = columns[completed_rows * (weight_count + 1) :]
        run_weights = weights[completed_rows * weight_count :]
        for row in range(len(run_out)):
            offset = row * (weight_count + 1)
            # Unsigned indices skip Numba's negative-index check.
            mean = first_value = np.float32(vector[run_columns[np.uint64(offset)]])
            for slot in range(weight_count):
                value = np.float32(vector[run_columns[np.uint64(offset + slot + 1)]])
                mean += run_weights[np.uint64(row * weight_count + slot)] * (value - first_value)
            run_out[row] = mean
        completed_rows, previous_stop = completed_rows + len(run_out), stop
    out[previous_stop:] = 0
