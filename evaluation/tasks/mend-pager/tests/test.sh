#!/bin/bash
python -c 'from pager import *; assert (pages([1, 2, 3], 2), pages([], 2)) == ([[1, 2], [3]], [])' &&
  python -c 'from pager import *; pages([1], -1)' 2>&1 | grep -q ValueError
echo $(($? == 0)) > /logs/verifier/reward.txt
