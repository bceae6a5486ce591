#!/bin/bash
python -c 'from urllib.request import *; assert urlopen("http://127.0.0.1:8080/health").read().strip() == b"ok"'
echo $(($? == 0)) > /logs/verifier/reward.txt
