#!/bin/bash
cat > pager.py <<'END'
def pages(items, size):
    if size < 1:
        raise ValueError(size)
    return [items[n : n + size] for n in range(0, len(items), size)]
END
