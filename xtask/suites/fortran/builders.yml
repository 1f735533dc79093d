channels: [conda-forge, nodefaults]
dependencies: [cmake, fpm, make]
