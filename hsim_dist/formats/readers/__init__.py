"""One reader for each format of trees. Readers find merges; `trees.linkage` alone judges them."""
