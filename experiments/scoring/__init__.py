"""One way to compare methods: a score is a record, a table is a pivot, and a verdict is a test."""
