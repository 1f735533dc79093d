channels: [conda-forge, nodefaults]
dependencies: [mpich=5]
