"""The live service: the user and story tables, HTTP and the pages. It needs no Spark."""
