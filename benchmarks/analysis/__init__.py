"""How well the analysis of articles does on public data, each beside a plain rival."""
