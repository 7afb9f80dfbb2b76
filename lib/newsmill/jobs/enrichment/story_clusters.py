"""Clusters points: choose seeds, run MLlib's k-means, then merge the clusters that it split."""

import numpy as np
from pyspark import SparkContext
from scipy import sparse

from newsmill.models.analysis.stories import blocks, nearest, products
from newsmill.models.analysis.story_spaces import Points

# MLlib's centres are dense, so these two bound its memory and time.
MAX_CENTRES, MAX_DIMENSIONS = 1000, 4096
# Merging compares all pairs of clusters, so this many further points take part on their own.
MAX_LONE = 2000
ROUNDS = 5
POINTS_PER_TASK = 2000


def clusters(points: Points, closeness: float, spark: SparkContext) -> np.ndarray:
    """Return each point's cluster, or -1 where it is close to none."""
    # Two otherwise unrelated points, each at cosine `closeness` to a centre, have this cosine.
    related = closeness**2
    support = _support(points, related)
    labels = np.full(points.shape[0], -1)
    if len(rows := np.flatnonzero(support)):
        points = points[rows]
        seeds = _seeds(points, support[rows], closeness)
        centres = means(points, k_means(points, seeds, spark))
        # k-means assigns every point, however distant. Set apart those far from their centre.
        tight, _ = nearest(points, centres, related)
        by_support = np.argsort(-support[rows], kind="stable")
        lone = by_support[tight[by_support] < 0][:MAX_LONE]
        tight[lone] = len(seeds) + np.arange(len(lone))
        labels[rows] = _merged(points, tight, related)
    return labels


def means(points: Points, labels: np.ndarray) -> Points:
    """Return the mean point of each label, in ascending order of label, ignoring -1."""
    rows = np.flatnonzero(labels >= 0)
    _, places, sizes = np.unique(labels[rows], return_inverse=True, return_counts=True)
    shares = sparse.csr_array((1 / sizes[places], (places, rows)), (len(sizes), len(labels)))
    return shares @ points


def stacked(upper: Points, lower: Points) -> Points:
    if isinstance(upper, np.ndarray):
        return np.vstack([upper, lower])
    return sparse.csr_array(sparse.vstack([upper, lower]))


def k_means(points: Points, seeds: list[int], spark: SparkContext) -> np.ndarray:
    """Return each point's cluster. `seeds` are the indices of the initial centres."""
    # These take half a second to import, and only training needs them.
    from pyspark.mllib.clustering import KMeans, KMeansModel
    from pyspark.mllib.linalg import SparseVector

    narrow = _narrowed(points)
    vectors = [
        SparseVector(narrow.shape[1], narrow.indices[start:end], narrow.data[start:end])
        for start, end in zip(narrow.indptr[:-1], narrow.indptr[1:], strict=True)
    ]
    # Only the RDD API accepts initial centres. MLlib's own depend on the partitioning, and choosing
    # hundreds of them takes longer than all the iterations.
    model = KMeans.train(
        spark.parallelize(vectors, 1 + len(vectors) // POINTS_PER_TASK),
        k=len(seeds),
        maxIterations=ROUNDS,
        initialModel=KMeansModel([vectors[seed] for seed in seeds]),
    )
    centres = np.array(model.clusterCenters)
    halves = (centres**2).sum(axis=1) / 2
    gains = (products(narrow[rows], centres) - halves for rows in blocks(narrow))
    return np.concatenate([gain.round(6).argmax(axis=1) for gain in gains])


def _narrowed(points: Points) -> sparse.csr_array:
    """Drop the columns that only one point uses, and hash the rest into at most MAX_DIMENSIONS."""
    points = sparse.csr_array(points)
    shared = np.flatnonzero(np.bincount(points.indices) > 1)
    width = min(len(shared), MAX_DIMENSIONS)
    places = shared, np.arange(len(shared)) % width
    narrow = points @ sparse.csr_array((np.ones(len(shared)), places), (points.shape[1], width))
    narrow.sort_indices()
    return narrow


def _support(points: Points, related: float) -> np.ndarray:
    """Sum each point's cosines with other points, counting those of at least `related`."""
    support = np.zeros(points.shape[0])
    for rows in blocks(points):
        cosines = products(points[rows], points)
        np.fill_diagonal(cosines[:, rows], 0)
        support[rows] = cosines.sum(axis=1, where=cosines >= related)
    return support.round(6)


def _seeds(points: Points, support: np.ndarray, closeness: float) -> list[int]:
    """Choose seeds greedily by support, skipping points close to an earlier seed. This sets k."""
    seeds: list[int] = []
    covered = np.zeros(len(support), bool)
    for point in np.argsort(-support, kind="stable").tolist():
        if not covered[point] and len(seeds) < MAX_CENTRES:
            seeds.append(point)
            covered |= products(points, points[[point]])[:, 0] >= closeness
    return seeds


def _merged(points: Points, labels: np.ndarray, related: float) -> np.ndarray:
    """Join clusters whose points are related on average."""
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    centres = means(points, labels)
    if centres.shape[0] < 2:
        return labels
    # The product of two means is the mean cosine between their points.
    distances = squareform(1 - products(centres, centres), checks=False).clip(0)
    groups = fcluster(linkage(distances, "average"), 1 - related, "distance")
    merged, clustered = labels.copy(), labels >= 0
    merged[clustered] = groups[np.unique(labels[clustered], return_inverse=True)[1]]
    return merged
