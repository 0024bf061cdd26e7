"""Orders and resumes the steps of a run on one machine."""
