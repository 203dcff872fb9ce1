"""A trained model, its file, its screening of tissue, and its decision."""
