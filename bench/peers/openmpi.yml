channels: [conda-forge, nodefaults]
dependencies: [openmpi=5]
