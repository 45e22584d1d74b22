"""Kernel functions and their matrices. Nothing here knows of a solver."""
