"""Each method's recipe: features, a classifier, and how scores become a mask."""
