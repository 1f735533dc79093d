//! Times one case with `rankwise bench`'s own code: `timer COLLECTIVE BYTES SECONDS`.

use std::time::Duration;

use anyhow::{Result, bail};
use rankwise::page;
use rankwise_timing::{Case, Figure, Mode, find, measure};

fn main() -> Result<()> {
    let [_, name, bytes, seconds] = &Vec::from_iter(page::args())[..] else {
        bail!("expected COLLECTIVE BYTES SECONDS");
    };
    let case = Case { collective: find(name)?, bytes: bytes.parse()? };
    let time = Duration::try_from_secs_f64(seconds.parse()?)?;
    let timing = measure(&rankwise::init()?, Mode::Processes, case, time, Figure::SlowestMean)?;
    Ok(page::result(&timing)?)
}
