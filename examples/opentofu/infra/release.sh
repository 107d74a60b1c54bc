#!/bin/sh
echo "$RELEASE" >> released.log
