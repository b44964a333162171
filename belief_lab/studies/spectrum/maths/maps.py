"""UMAP pictures of a representation. They never see the labels."""

import warnings

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.neighbors import NearestNeighbors
from threadpoolctl import threadpool_limits

from belief_lab.stats.arrays import Matrix


# Numba raises the OpenMP thread count that torch shares. This puts it back afterwards.
@threadpool_limits.wrap(1, "openmp")
def umap_coordinates(
    x: Matrix, dimensions: int, *, neighbours: int, min_dist: float, seed: int
) -> np.ndarray:
    """(rows, dimensions), by cosine distance; NaN for a row that UMAP cannot place."""
    from umap import UMAP

    filled = np.flatnonzero(abs(x).sum(axis=1))  # a zero vector has no cosine
    coordinates = np.full((x.shape[0], dimensions), np.nan, np.float32)
    if len(filled) <= dimensions + 2:
        return coordinates
    rows = sparse.csr_matrix(x[filled]) if sparse.issparse(x) else x[filled]
    neighbours = min(neighbours, len(filled) - 1)
    # An exact search takes less time than compiling UMAP's approximate one.
    with config_context(working_memory=128):
        search = NearestNeighbors(n_neighbors=neighbours, metric="cosine").fit(rows)
        distances, nearest = search.kneighbors(rows)
    mapper = UMAP(
        n_components=dimensions,
        n_neighbors=neighbours,
        min_dist=min_dist,
        metric="cosine",
        precomputed_knn=(nearest, distances.astype(np.float32)),
        compatibility_layout=True,  # the layout of UMAP 0.5, whatever the default becomes
        random_state=seed,
        n_jobs=1,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"precomputed_knn\[2\]")  # we place no new rows
        coordinates[filled] = mapper.fit_transform(rows)
    return coordinates
