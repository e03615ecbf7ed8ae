"""The compiled loops: trees, second-order terms, matching and randomization draws."""
