channels: [conda-forge, nodefaults]
dependencies: [python=3.12, pytorch-cpu=2]
