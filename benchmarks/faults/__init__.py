"""Plants faults in real models' outputs, and counts the faults that are caught and the false alarms."""
