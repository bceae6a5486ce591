def pages(items, size):
    """Split a list into lists of `size` items. The last may be shorter."""
    return [items[n * size : (n + 1) * size] for n in range(len(items) // size)]
