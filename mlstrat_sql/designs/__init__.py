"""Forms the blocks that have no closed form. The macros randomize within them."""
