"""The commands, and the data, run folders and reports that they share."""
