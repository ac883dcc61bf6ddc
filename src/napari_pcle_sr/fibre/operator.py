"""Sparse linear maps between fibres and pixels, built once and applied on any device."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.sparse import csr_array

from napari_pcle_sr.core.frames import Array
from napari_pcle_sr.core.transfer import to_device

if TYPE_CHECKING:
    from torch import Tensor


class SparseOperator:
    """A sparse matrix that maps (batch, columns) arrays or tensors to (batch, rows).

    Products with tensors are differentiable and deterministic.

    Parameters
    ----------
    matrix : sparse array, shape (rows, columns)
        Stored as float32 CSR with int32 indices.
    """

    def __init__(self, matrix: Any) -> None:
        self.matrix = csr_array(matrix, dtype=np.float32)
        self.matrix.indices = self.matrix.indices.astype(np.int32, copy=False)
        self.matrix.indptr = self.matrix.indptr.astype(np.int32, copy=False)
        self._device_matrices: dict[object, tuple[Tensor, ...]] = {}

    @classmethod
    def from_weighted_means(
        cls, rows: Array, columns: Array, weights: Array, shape: tuple[int, int]
    ) -> SparseOperator:
        """Build an operator from COO entries, normalising each non-empty row to sum to 1."""
        row_sums = np.bincount(rows, weights, shape[0])
        return cls(csr_array((weights / row_sums[rows], (rows, columns)), shape))

    @cached_property
    def transposed(self) -> SparseOperator:
        """The adjoint operator."""
        return SparseOperator(self.matrix.T)

    def __call__[Values: (Array, Tensor)](self, values: Values) -> Values:
        if isinstance(values, np.ndarray):
            return self._apply_numpy(values)
        from napari_pcle_sr.fibre.operator_autograd import LinearMap

        product: Tensor = LinearMap.apply(values, self._apply_torch, self._apply_adjoint)
        return product

    def _apply_adjoint(self, values: Tensor) -> Tensor:
        return self.transposed(values)  # built only if a gradient is needed

    def _apply_numpy(self, values: Array) -> Array:
        values = values.astype(np.float32, copy=False)
        if len(values) == 1:
            return np.asarray(self.matrix @ values[0])[None]
        return np.stack([self.matrix @ vector for vector in values])

    def _apply_torch(self, values: Tensor) -> Tensor:
        """Multiply by gathering each row's terms, which unlike a scatter is deterministic."""
        import torch

        device = values.device
        if device.type == "cpu":
            return torch.from_numpy(self._apply_numpy(values.detach().numpy()))
        if device not in self._device_matrices:
            csr_arrays = self.matrix.indices, self.matrix.indptr[:-1], self.matrix.data
            self._device_matrices[device] = tuple(to_device(array, device) for array in csr_arrays)
        columns, row_offsets, weights = self._device_matrices[device]
        embeddings = values.detach().T.contiguous()
        product = torch.nn.functional.embedding_bag(
            columns, embeddings, row_offsets, mode="sum", per_sample_weights=weights
        )
        return product.T.contiguous()


class FixedWidthOperator(SparseOperator):
    """An operator whose non-empty rows are weighted means of equally many columns (ELLPACK).

    Parameters
    ----------
    row_mask : ndarray of bool, shape (rows,)
        True for the m non-empty rows.
    columns : ndarray of int, shape (m, k)
        Column indices of each non-empty row.
    weights : ndarray, shape (m, k)
        Their weights, which must sum to 1 in each row.
    column_count : int
        Number of columns of the matrix.
    """

    def __init__(self, row_mask: Array, columns: Array, weights: Array, column_count: int) -> None:
        row_offsets = np.concatenate([[0], columns.shape[1] * row_mask.cumsum()])
        shape = len(row_mask), column_count
        super().__init__(csr_array((weights.ravel(), columns.ravel(), row_offsets), shape))
        row_runs = np.flatnonzero(np.diff(row_mask, prepend=False, append=False)).reshape(-1, 2)
        self._kernel_arguments = (
            row_runs,
            columns.astype(np.uint16 if column_count <= 2**16 else np.uint32).ravel(),
            weights[:, 1:].astype(np.float32).ravel(),
            (0,) * (weights.shape[1] - 1),
        )

    def _apply_numpy(self, values: Array) -> Array:
        from napari_pcle_sr.fibre.operator_kernel import csr_matvec

        if values.shape[1:] != self.matrix.shape[1:]:  # the kernel has no bounds checks
            raise ValueError(
                f"values.shape must be (batch, {self.matrix.shape[1]}), got {values.shape}."
            )
        products = np.empty((len(values), self.matrix.shape[0]), np.float32)
        for vector, product in zip(np.ascontiguousarray(values, np.float32), products, strict=True):
            csr_matvec(*self._kernel_arguments, vector, product)
        return products
