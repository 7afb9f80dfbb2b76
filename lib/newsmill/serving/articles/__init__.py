"""The articles as the server knows them: their versions, their analysis, and the search."""
