"""Nearest-neighbour search in a uniform grid. A separate module, as Numba is slow to import."""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.jit import compile_kernel


@compile_kernel()
def query_grid(
    points: Array,
    cell_starts: Array,
    grid_shape: tuple[int, int],
    cell_size: float,
    queries: Array,
    squared_distances: Array,
    indices: Array,
) -> None:
    """Find each query's k <= n nearest points, growing a disc until it contains that many.

    Parameters
    ----------
    points : ndarray, shape (n, 2)
        Finite rows and columns from the grid's corner, sorted by cell in row-major order.
    cell_starts : ndarray
        The index of each cell's first point, followed by n.
    grid_shape : (int, int)
    cell_size : float
    queries : ndarray, shape (m, 2)
    squared_distances, indices : ndarray, shape (m, k)
        Receive the result, nearest first.
    """
    (row_count, column_count), count = grid_shape, indices.shape[1]
    squares, candidates = np.empty(len(points) + 1), np.empty(len(points) + 1, np.intp)
    radius = cell_size
    for query in range(len(queries)):
        y, x, found_count = queries[query, 0], queries[query, 1], 0
        while found_count < count:
            top = int(min(max((y - radius) / cell_size, 0), row_count - 1))
            bottom = int(min(max((y + radius) / cell_size, 0), row_count - 1))
            left = int(min(max((x - radius) / cell_size, 0), column_count - 1))
            right = int(min(max((x + radius) / cell_size, 0), column_count - 1))
            found_count = 0
            for row in range(top, bottom + 1):
                first_cell = row * column_count
                for index in range(
                    cell_starts[first_cell + left], cell_starts[first_cell + right + 1]
                ):
                    square = (points[index, 0] - y) ** 2 + (points[index, 1] - x) ** 2
                    squares[found_count], candidates[found_count] = square, index
                    found_count += square <= radius**2  # avoids an unpredictable branch
            radius *= 1.5
        for candidate in range(1, found_count):  # insertion sort of the nearest `count`
            square, index, slot = squares[candidate], candidates[candidate], min(candidate, count)
            while slot > 0 and squares[slot - 1] > square:
                squares[slot], candidates[slot] = squares[slot - 1], candidates[slot - 1]
                slot -= 1
            squares[slot], candidates[slot] = square, index
        for slot in range(count):
            squared_distances[query, slot], indices[query, slot] = squares[slot], candidates[slot]
        radius = min(max(1.15 * np.sqrt(squares[count - 1]), cell_size / 8), 4 * cell_size)
