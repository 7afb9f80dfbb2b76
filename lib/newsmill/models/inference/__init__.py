"""The trained models' forward passes and decayed counts, in NumPy."""
