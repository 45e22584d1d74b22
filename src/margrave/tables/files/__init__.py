"""Table files as batches of cells, and back. Nothing here knows what a column means."""
