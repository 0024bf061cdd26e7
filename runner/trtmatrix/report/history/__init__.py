"""reports/index.html: the stored runs over time."""
