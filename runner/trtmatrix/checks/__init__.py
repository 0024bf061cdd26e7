"""Each check measures one property of a cell and returns a result."""
