"""The loop that rasterises triangles. A separate module, as Numba is slow to import."""

import numpy as np

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.jit import compile_kernel


@compile_kernel()
def rasterise_triangles(
    vertices: Array, height: int, width: int, pixel_triangles: Array, weights: Array
) -> None:
    """Test every pixel of each triangle's bounding box. On a shared edge, the last one wins.

    Parameters
    ----------
    vertices : ndarray, shape (m, 3, 2)
        Row and column, in pixels.
    height, width : int
        Of the grid.
    pixel_triangles, weights : ndarray, shapes (height * width,) and (height * width, 3)
        Receive the triangle index and the barycentric weights of each covered pixel.
    """
    for index in range(len(vertices)):
        a_y, b_y, c_y = vertices[index, 0, 0], vertices[index, 1, 0], vertices[index, 2, 0]
        a_x, b_x, c_x = vertices[index, 0, 1], vertices[index, 1, 1], vertices[index, 2, 1]
        ab_y, ab_x, ac_y, ac_x = b_y - a_y, b_x - a_x, c_y - a_y, c_x - a_x
        determinant = ab_y * ac_x - ab_x * ac_y
        if determinant == 0:
            continue
        top = int(min(max(np.ceil(min(a_y, b_y, c_y)), 0), height))
        bottom = int(min(max(np.floor(max(a_y, b_y, c_y)) + 1, 0), height))
        left = int(min(max(np.ceil(min(a_x, b_x, c_x)), 0), width))
        right = int(min(max(np.floor(max(a_x, b_x, c_x)) + 1, 0), width))
        for row in range(top, bottom):
            for column in range(left, right):
                y, x = row - a_y, column - a_x
                u, v = (y * ac_x - x * ac_y) / determinant, (x * ab_y - y * ab_x) / determinant
                if u > -1e-9 and v > -1e-9 and u + v < 1 + 1e-9:
                    pixel = row * width + column
                    pixel_triangles[pixel] = index
                    weights[pixel, 0], weights[pixel, 1], weights[pixel, 2] = 1 - u - v, u, v
