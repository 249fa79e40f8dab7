"""From a corpus to a Model. `fitting` has the whole path, and each other file one part."""
