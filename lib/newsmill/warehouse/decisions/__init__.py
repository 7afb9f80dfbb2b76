"""Which articles may be shown. It is asked wherever a list or a text leaves, and needs no Spark."""
