"""The compiled loops of the Bayes models, and the blocks of rows that they work on.

The loops do not check bounds. They get only matrices that passed `margrave.inputs`, and arrays that the
statistics and scorers built.
"""
