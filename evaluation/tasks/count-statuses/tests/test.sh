#!/bin/bash
[ "$(cat statuses.txt)" = $'200 3\n404 2\n500 1' ]
echo $(($? == 0)) > /logs/verifier/reward.txt
