"""Text processing, similarity, forward passes and the analysis of one text. No Spark."""
