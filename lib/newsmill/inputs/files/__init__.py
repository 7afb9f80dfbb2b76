"""Finding and opening files: archives, compression, encodings, markup and limits."""
