"""Pure functions that read a column of cells as numbers, dates, categories or words."""
