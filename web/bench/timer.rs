//! Times one case with `rankwise bench`'s own code: `timer COLLECTIVE BYTES SECONDS`.

// The command uses more of these than one case needs.
#![allow(dead_code)]

#[path = "../../crates/cli/src/bench/case.rs"]
mod case;
#[path = "../../crates/cli/src/bench/collectives/mod.rs"]
mod collectives;
#[path = "../../crates/cli/src/bench/halo.rs"]
mod halo;
#[path = "../../crates/cli/src/bench/method.rs"]
mod method;
#[path = "../../crates/cli/src/mode.rs"]
mod mode;
#[path = "../../crates/cli/src/size.rs"]
mod size;

use std::time::Duration;

use anyhow::{Result, bail};
use rankwise::page;

use crate::case::Case;
use crate::method::Figure;
use crate::mode::Mode;

fn main() -> Result<()> {
    let [_, name, bytes, seconds] = &Vec::from_iter(page::args())[..] else {
        bail!("expected COLLECTIVE BYTES SECONDS");
    };
    let case = Case { collective: collectives::find(name)?, bytes: bytes.parse()? };
    let time = Duration::try_from_secs_f64(seconds.parse()?)?;
    let timing =
        method::measure(&rankwise::init()?, Mode::Processes, case, time, Figure::SlowestMean)?;
    Ok(page::result(&timing)?)
}
