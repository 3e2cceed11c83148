"""The page and the sentences of a consensus."""
