"""What integer and bool tensors hold. Importing a table of ops registers it.

A tensor's element is a term over its position and over reads of data that is not known. Views substitute
for the position, and arithmetic works on the term. Bounds on the term prove an index valid, and values
that it is seen to take refute one.
"""
