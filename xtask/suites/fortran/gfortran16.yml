channels: [conda-forge, nodefaults]
dependencies: [gfortran=16]
