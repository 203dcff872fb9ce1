"""From counts to reflectance: the formula, the references, and what corrects the result."""
