//! The Fortran compilers, and the other tools of `cargo xtask test fortran`.

use std::path::PathBuf;

use anyhow::Result;

use crate::tools;

/// Installs that version of gfortran if need be, and gives its path.
pub fn compiler(version: u32) -> Result<PathBuf> {
    let prefix = tools::install(&format!("xtask/suites/fortran/gfortran{version}.yml"))?;
    Ok(prefix.join("bin/gfortran"))
}

/// The variables in which the suite finds its tools.
pub fn variables() -> Result<[(&'static str, PathBuf); 4]> {
    Ok([
        ("GFORTRAN16", compiler(16)?),
        ("GFORTRAN15", compiler(15)?),
        ("BUILDERS", tools::install("xtask/suites/fortran/builders.yml")?),
        ("MPICH", tools::install("bench/peers/mpich.yml")?),
    ])
}
