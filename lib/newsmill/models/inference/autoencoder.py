"""The autoencoder's encoder: from an article's words to its vector."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_matrix
from scipy.special import expit


@dataclass(frozen=True)
class Encoder:
    """`Encoder(**arrays)` takes the stored model."""

    kernel: np.ndarray
    bias: np.ndarray
    corruption: np.ndarray

    def encode(self, words: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """Give article i the vector of `words[offsets[i]:offsets[i + 1]]`: zeros for no words."""
        # Training hid this share of the words, so each now counts for that much less.
        values = np.full(len(words), 1 - self.corruption, np.float32)
        bags = csr_matrix((values, words, offsets), (len(offsets) - 1, len(self.kernel)))
        return expit(bags @ self.kernel + self.bias) - expit(self.bias)
