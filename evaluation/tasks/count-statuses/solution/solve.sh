#!/bin/bash
grep -oP '" \K\d{3}(?= )' access.log | sort | uniq -c | sort -rn | awk '{print $2, $1}' > statuses.txt
