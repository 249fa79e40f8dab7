"""Named data sets, downloads and the cache, around the readers of `embedcore.io`."""
