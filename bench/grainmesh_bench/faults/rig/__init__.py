"""A scratch cluster with the means to harm it. None of this is in the product's code."""
