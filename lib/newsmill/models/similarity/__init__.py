"""MinHash, banded LSH and the exact Jaccard index."""
