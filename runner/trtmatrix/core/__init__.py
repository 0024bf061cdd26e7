"""Types, errors and wording that every layer shares."""
