"""Writing sentences of a grammar: the shortest, random ones, and a set that uses every alternative.

Nothing here recurses through rules without a bound, and no count is unrolled.
"""
