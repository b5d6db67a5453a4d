#!/bin/sh
# Succeeds if the flag named by the first argument is on.
grep -qsx default=on "$FLAGS/$1.flag"
