#!/bin/bash
[ "$(cat notes.txt)" = final ] && [ "$(git rev-list --count HEAD)" = 4 ]
echo $(($? == 0)) > /logs/verifier/reward.txt
