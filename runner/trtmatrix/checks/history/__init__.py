"""What stored runs show over time: changes of verdict, and steps in a cell's figures."""
