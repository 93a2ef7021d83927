"""The documented rules in plain Python, as slow and plain as can be, to hold the product against.

Nothing here imports the product.
"""
