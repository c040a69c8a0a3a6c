"""`redetail serve`: one page and its HTTP API."""
