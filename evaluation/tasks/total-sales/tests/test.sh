#!/bin/bash
[ "$(cat total.txt)" = 1200.40 ]
echo $(($? == 0)) > /logs/verifier/reward.txt
