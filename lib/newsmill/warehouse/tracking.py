"""The parameters of an address that track a visit, and don't change the page."""

TRACKING = (
    r"(?i)^(utm_\w+|\w*clid|[gw]braid|mc_[ce]id|_ga|_gl|igshid|ocid|cmpid|icid|ito|smid|xtor|wt[._]\w+"
    r"|(pk|mtm|at|ns)_\w+|_hs\w+|mkt_tok|ref|referrer|amp"
    r"|gad_\w+|srsltid|source|src|from|via|rss)(=|$)"
)
"""Matches the start of `name` or `name=value`. Python and Java read this pattern alike."""
