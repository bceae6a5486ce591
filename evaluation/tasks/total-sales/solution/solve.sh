#!/bin/bash
grep '^A' sales.csv | sort -u | cut -d';' -f2 | tr -d . | tr , . | awk '{sum += $1} END {printf "%.2f\n", sum}' > total.txt
