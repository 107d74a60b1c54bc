"""Everything on disk. The run folders are the truth; the index is a cache of them."""
