#!/bin/bash
# Stands in for ptxas where only the simulator runs the code. It checks the PTX, in a tenth of the
# time that assembling takes, and writes a cubin that the simulator refuses like any other.

"$REAL_PTXAS" -arch "${2/sm_/compute_}" "$3" && printf '\177ELF' >"$5"
