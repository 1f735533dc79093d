channels: [conda-forge, nodefaults]
dependencies: [python=3.12, openmpi=5, mpi4py=4, numpy=2]
