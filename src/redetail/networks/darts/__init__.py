"""DARTS as its paper describes it, and our aligned form of it."""
