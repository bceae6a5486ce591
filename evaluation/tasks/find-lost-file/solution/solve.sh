#!/bin/bash
git show "$(git rev-list -1 HEAD -- notes.txt)^:notes.txt" > notes.txt
