"""Our default method: `split.py` splits words into senses, and `tag.py` finds them in text."""
