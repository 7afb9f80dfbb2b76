"""Every Spark job. The packages meet through tables, and `registry` lists their jobs."""
