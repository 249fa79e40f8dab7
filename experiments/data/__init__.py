"""Users' files and named data sets. docs/data.md lists the formats."""
