"""The manual's tables. `make papers` and `make results` run these, and print them as Markdown."""
