"""Batched sparse coding: orthogonal matching pursuit and the elastic net.

Signals and atoms are rows.
"""

from collections.abc import Callable
from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional

from napari_pcle_sr.core.devices import scale_batch_size

CORRELATION_BATCH_SIZE = 2**19  # correlations per batch; sized to fit a CPU's cache
GROUP_SIZE = 16  # signals per matrix product with one cluster's atoms

ThresholdFunction = Callable[[Tensor], Tensor]


def find_nearest_atoms(signals: Tensor, atoms: Tensor) -> Tensor:
    """Find the atom with the largest absolute correlation with each signal.

    Parameters
    ----------
    signals : Tensor
        Shape (n, d).
    atoms : Tensor
        Unit-norm atoms, shape (m, d).

    Returns
    -------
    Tensor
        Atom indices, shape (n,).
    """
    # `argmax` is much slower than `amax`, so reshape the correlations to 32 columns, and find the
    # best column before the best row.
    row_count = -(-len(atoms) // 32)
    padded = functional.pad(atoms, (0, 0, 0, 32 * row_count - len(atoms))).T.contiguous()
    atom_indices = []
    for batch in signals.split(
        2 * scale_batch_size(CORRELATION_BATCH_SIZE, signals.device) // (32 * row_count)
    ):
        correlations = (batch @ padded).abs_().view(-1, row_count, 32)
        column = correlations.amax(1).argmax(1)
        signal_indices = torch.arange(len(batch), device=batch.device)
        atom_indices.append(32 * correlations[signal_indices, :, column].argmax(1) + column)
    return torch.cat(atom_indices)


def solve_omp(signals: Tensor, atoms: Tensor, sparsity: int) -> tuple[Tensor, Tensor]:
    """Compute sparse codes by orthogonal matching pursuit with Gram-Schmidt updates.

    Parameters
    ----------
    signals : Tensor
        Shape (n, d).
    atoms : Tensor
        Unit-norm atoms, shape (m, d).
    sparsity : int
        Number of atoms per signal.

    Returns
    -------
    atom_indices : Tensor
        Shape (n, sparsity), in order of selection.
    codes : Tensor
        Coefficient of each selected atom, shape (n, sparsity).

    References
    ----------
    Pati, Rezaiifar and Krishnaprasad (1993), "Orthogonal matching pursuit: recursive function
    approximation with applications to wavelet decomposition".
    """
    atom_indices: list[Tensor] = []
    # Gram-Schmidt vectors, each with its coefficients over the selected atoms
    basis: list[tuple[Tensor, Tensor]] = []
    residual, codes = signals, signals.new_zeros(len(signals), sparsity)
    for one_hot in torch.eye(sparsity, dtype=signals.dtype, device=signals.device):
        atom_indices.append(find_nearest_atoms(residual, atoms))
        vector, coefficients = atoms[atom_indices[-1]], one_hot
        for basis_vector, basis_coefficients in basis:
            projection = (vector * basis_vector).sum(1, keepdim=True)
            vector, coefficients = (
                vector - projection * basis_vector,
                coefficients - projection * basis_coefficients,
            )
        norm = vector.norm(dim=1, keepdim=True)
        norm = torch.where(norm > 1e-3, norm, torch.inf)  # ignore a linearly dependent atom
        vector, coefficients = vector / norm, coefficients / norm
        amplitude = (residual * vector).sum(1, keepdim=True)
        residual, codes = residual - amplitude * vector, codes + amplitude * coefficients
        basis.append((vector, coefficients))
    return torch.stack(atom_indices, dim=1), codes


class CodingDictionary(Protocol):
    """The operations that `solve_elastic_net` needs of a dictionary D."""

    def compute_gram_matrix(self) -> Tensor:
        """Return DᵀD: shape (d, d), or (n, d, d) if each signal has its own dictionary."""

    def threshold_and_synthesise(
        self, signals: Tensor, threshold: ThresholdFunction, output_atoms: Tensor | None = None
    ) -> Tensor:
        """Return ``threshold(signals @ Dᵀ) @ output_atoms``; `output_atoms` defaults to D."""


class FixedDictionary:
    """A `CodingDictionary` whose atoms (m, d) are shared by all signals."""

    def __init__(self, atoms: Tensor) -> None:
        self._atoms = atoms

    def compute_gram_matrix(self) -> Tensor:
        return self._atoms.T @ self._atoms

    def threshold_and_synthesise(
        self, signals: Tensor, threshold: ThresholdFunction, output_atoms: Tensor | None = None
    ) -> Tensor:
        synthesis_atoms = self._atoms if output_atoms is None else output_atoms
        batches = signals.split(
            scale_batch_size(CORRELATION_BATCH_SIZE, signals.device) // len(synthesis_atoms)
        )
        return torch.cat([threshold(batch @ self._atoms.T) @ synthesis_atoms for batch in batches])


class ClusterUnionDictionary:
    """A `CodingDictionary` for each signal: the weighted union of the atoms of a few clusters.

    The per-signal dictionaries are never materialised. Signals are grouped by cluster instead, so
    the work is a batched matrix product.

    Parameters
    ----------
    clusters : Tensor
        Atoms of every cluster, shape (k, m, d).
    cluster_indices, weights : Tensor
        Each signal's clusters and their weights, both of shape (n, s).
    """

    def __init__(self, clusters: Tensor, cluster_indices: Tensor, weights: Tensor) -> None:
        self._clusters, self._cluster_indices, self._weights = clusters, cluster_indices, weights
        labels, order = cluster_indices.flatten().sort(stable=True)
        counts = labels.bincount(minlength=len(clusters))
        group_counts = (counts + GROUP_SIZE - 1) // GROUP_SIZE
        padding = GROUP_SIZE * group_counts - counts
        slot_indices = torch.arange(len(labels), device=labels.device)
        slot_indices += (padding.cumsum(0) - padding)[labels]
        self._group_clusters = torch.repeat_interleave(group_counts)  # cluster index of each group
        self._group_signal_indices = labels.new_zeros(len(self._group_clusters), GROUP_SIZE)
        self._group_signal_indices.view(-1)[slot_indices] = order // cluster_indices.shape[1]
        self._group_weights = weights.new_zeros(len(self._group_clusters), GROUP_SIZE, 1)
        self._group_weights.view(-1)[slot_indices] = weights.flatten()[order]
        self._slot_indices = (
            torch.empty_like(slot_indices).scatter_(0, order, slot_indices).view_as(cluster_indices)
        )

    def compute_gram_matrix(self) -> Tensor:
        gram_matrices = self._clusters.mT @ self._clusters
        total = sum_weighted_rows(
            gram_matrices.flatten(1), self._cluster_indices, self._weights.square()
        )
        return total.view(-1, *gram_matrices.shape[1:])

    def threshold_and_synthesise(
        self, signals: Tensor, threshold: ThresholdFunction, output_atoms: Tensor | None = None
    ) -> Tensor:
        width = (self._clusters if output_atoms is None else output_atoms).shape[2]
        group_outputs = signals.new_empty(len(self._group_clusters), GROUP_SIZE, width)
        batch_size = scale_batch_size(CORRELATION_BATCH_SIZE, signals.device) // (
            2 * GROUP_SIZE * self._clusters.shape[1]
        )
        batches = (
            tensor.split(batch_size)
            for tensor in (
                self._group_clusters,
                self._group_signal_indices,
                self._group_weights,
                group_outputs,
            )
        )
        for labels, signal_indices, group_weights, out in zip(*batches, strict=True):
            atoms = self._clusters.index_select(0, labels)
            codes = threshold(
                functional.embedding(signal_indices, signals).mul_(group_weights) @ atoms.mT
            )
            torch.bmm(
                codes,
                atoms if output_atoms is None else output_atoms.index_select(0, labels),
                out=out,
            )
        return sum_weighted_rows(group_outputs.flatten(0, 1), self._slot_indices, self._weights)


def sum_weighted_rows(table: Tensor, row_indices: Tensor, weights: Tensor) -> Tensor:
    """Multiply sparse codes by a matrix.

    Parameters
    ----------
    table : Tensor
        Shape (m, d).
    row_indices, weights : Tensor
        Non-zero positions and values of each code, both of shape (n, s).

    Returns
    -------
    Tensor
        Shape (n, d).
    """
    return functional.embedding_bag(row_indices, table, mode="sum", per_sample_weights=weights)


def solve_elastic_net(
    signals: Tensor,
    dictionary: CodingDictionary,
    output_atoms: Tensor,
    l1_weight: float,
    l2_weight: float,
    iteration_count: int,
) -> Tensor:
    """Code each signal with an elastic net, and synthesise the code with `output_atoms`.

    The code a of a signal y minimises ``½ |y - aD|² + l1_weight |a|₁ + ½ l2_weight |a|²``. It is a
    soft threshold of the residual's correlations with the atoms, so only the residual (the dual
    variable) is solved for. The iteration uses Nesterov acceleration, preconditioned by the Hessian
    for a fully active code.

    Parameters
    ----------
    signals : Tensor
        Shape (n, d).
    dictionary : CodingDictionary
        The atoms D.
    output_atoms : Tensor
        One row of length b for each atom of D.
    l1_weight, l2_weight : float
        Regularisation weights; `l2_weight` must be > 0.
    iteration_count : int
        Number of iterations.

    Returns
    -------
    Tensor
        Shape (n, b).
    """
    solve_ridge = _factorise_ridge_system(dictionary.compute_gram_matrix(), l2_weight)
    residual = extrapolated = solve_ridge(l2_weight * signals)
    for iteration in range(iteration_count):
        clipped = dictionary.threshold_and_synthesise(
            extrapolated, lambda correlations: correlations.clamp_(-l1_weight, l1_weight)
        )
        previous, residual = residual, solve_ridge(clipped.add_(signals, alpha=l2_weight))
        extrapolated = previous.lerp(residual, 1 + (iteration + 1) / (iteration + 3))
    return (
        dictionary.threshold_and_synthesise(
            residual,
            lambda correlations: functional.softshrink(correlations, l1_weight),
            output_atoms,
        )
        / l2_weight
    )


def _factorise_ridge_system(gram_matrices: Tensor, l2_weight: float) -> Callable[[Tensor], Tensor]:
    """Factorise ``gram_matrices + l2_weight I`` by Gaussian elimination, and return a solver.

    There is either one matrix for all right-hand-side rows, or one for each row.
    """
    size = gram_matrices.shape[-1]
    # The batch is the last axis, because LAPACK processes small matrices one at a time.
    upper = gram_matrices.view(-1, size * size).T.contiguous().view(size, size, -1)
    upper.diagonal().add_(l2_weight)
    factors: list[Tensor] = []
    for i in range(size):
        row = upper[i, i:]
        for k, factor in enumerate(factors):
            row.addcmul_(upper[k, i:], factor[i - k - 1], value=-1)
        factors.append(row[1:] / row[0])

    def solve_rows(rows: Tensor) -> Tensor:
        solution = rows.T.clone(memory_format=torch.contiguous_format)
        for i, factor in enumerate(factors):
            solution[i + 1 :].addcmul_(factor, solution[i], value=-1)
        for i in reversed(range(size)):
            solution[:i].addcmul_(upper[:i, i], solution[i].div_(upper[i, i]), value=-1)
        return solution.T.contiguous()

    return solve_rows
