#!/bin/bash
mkdir -p site && printf ok > site/health
setsid python -m http.server 8080 -d site &>/dev/null &
until (: </dev/tcp/127.0.0.1/8080) 2>/dev/null; do sleep 0.1; done
