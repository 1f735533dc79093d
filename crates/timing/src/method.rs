//! How one case is timed.
//!
//! `bench/mpi/method.c` times MPI in just the same way, and the comparison is fair only while it
//! does: change the two together.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use rankwise::{World, op};
use serde::Serialize;

use super::Mode;
use super::case::Case;
use super::collectives::{Call, Collective, Kind, Pieces};

/// Up to this size a clock read costs about as much as a call, so the whole loop is timed.
const LOOP_TIMED_BYTES: usize = 1024;
/// The length of the warm-up, as a share of the time for a case.
const WARM_UP_SHARE: f64 = 0.25;
/// However slow a call is, a figure rests on this many.
const MIN_CALLS: f64 = 6.0;
/// Fills new buffers, so that their pages exist before the first call. No result has this value.
pub const UNWRITTEN: f64 = -1.0;
/// However slow a whole call is, its median is of this many.
const MIN_WHOLE_CALLS: usize = 3;

/// What is reported of the calls.
#[derive(Clone, Copy)]
pub enum Figure {
    /// The slowest rank's mean, while the root moves on. MPI is timed in this way too.
    SlowestMean,
    /// The median time from a barrier until the last rank is done, with rank 0 as the root. A mean
    /// over roots hides that, since a rank that only sends is done long before its data arrives.
    WholeCall,
}

/// What [`measure`] found.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Timing {
    /// For one call, or for half a round trip.
    pub seconds: f64,
    /// How many were timed.
    pub calls: u64,
}

/// Times `case` for about `time`, and checks the last result. Every rank must call this.
pub fn measure(
    world: &World,
    mode: Mode,
    case: Case,
    time: Duration,
    figure: Figure,
) -> Result<Timing> {
    let (ranks, collective) = (world.size(), case.collective);
    let len = usize::try_from(case.bytes)? / size_of::<f64>();
    let [input_len, output_len] = collective.room(ranks, len);
    // MPI's counts, and the index that `rewrite` converts, have 32 bits.
    ensure!(input_len.max(output_len) <= i32::MAX as usize, "{case} is too large to time");

    let run = |input: &mut [f64], output: &mut [f64]| {
        input.fill(UNWRITTEN);
        output.fill(UNWRITTEN);
        let mut call = Call::new(collective, world.rank(), ranks, len);
        match collective.kind {
            Kind::Halo(faces) => call.ring = Some(faces.ring(world, len)?),
            Kind::Owning => call.owned = input.to_vec(),
            _ => {}
        }
        Trial { world, collective, call, input, output }.run(time, figure)
    };
    let timing = match mode {
        Mode::Processes | Mode::Threads => {
            run(&mut vec![0.0; input_len], &mut vec![0.0; output_len])?
        }
        Mode::Alloc => run(
            world.alloc::<f64, _>(input_len)?.as_slice_mut().context("a new array has gaps")?,
            world.alloc::<f64, _>(output_len)?.as_slice_mut().context("a new array has gaps")?,
        )?,
    };
    // No figure is given until every rank has checked its result and gone quiet.
    world.barrier()?;
    Ok(timing)
}

/// One rank's part in timing one case.
struct Trial<'a> {
    world: &'a World,
    collective: &'static Collective,
    call: Call,
    input: &'a mut [f64],
    output: &'a mut [f64],
}

impl Trial<'_> {
    fn run(mut self, time: Duration, figure: Figure) -> Result<Timing> {
        let Timing { seconds, calls } = match figure {
            Figure::SlowestMean => self.slowest_mean(time.as_secs_f64())?,
            Figure::WholeCall => self.whole_call(time.as_secs_f64())?,
        };
        self.verify()?;
        let legs = if self.collective.kind == Kind::RoundTrip { 2.0 } else { 1.0 };
        Ok(Timing { seconds: seconds / legs, calls })
    }

    fn slowest_mean(&mut self, seconds: f64) -> Result<Timing> {
        let calls = self.warm_up(seconds)?;
        let spent = self.time_calls(calls)?;
        Ok(Timing { seconds: self.slowest(spent)? / calls as f64, calls })
    }

    fn whole_call(&mut self, seconds: f64) -> Result<Timing> {
        let mut once = || {
            // The next root is then rank 0.
            self.call.root = self.call.ranks - 1;
            let spent = self.time_calls(1)?;
            self.slowest(spent)
        };
        once()?;
        let (mut times, mut spent) = (Vec::new(), 0.0);
        while times.len() < MIN_WHOLE_CALLS || spent < seconds {
            times.push(once()?);
            spent += times[times.len() - 1];
        }
        times.sort_by(f64::total_cmp);
        Ok(Timing { seconds: times[times.len() / 2], calls: times.len() as u64 })
    }

    /// Warms up, and gives the number of calls that will fill `seconds`. The ranks agree on it, as
    /// they all work it out from the slowest rank's times, and it makes each the root as often.
    fn warm_up(&mut self, seconds: f64) -> Result<u64> {
        let ranks = self.call.ranks as u64;
        // The first call with each root pays for things that happen once, so predicts nothing.
        self.time_calls(ranks)?;
        let (mut calls, mut spent) = (ranks, 0.0);
        loop {
            let start = Instant::now();
            self.time_calls(calls)?;
            let batch = self.slowest(start.elapsed())?;
            spent += batch;
            if spent >= WARM_UP_SHARE * seconds {
                let wanted = (seconds / batch * calls as f64).max(MIN_CALLS);
                return Ok((wanted / ranks as f64).ceil() as u64 * ranks);
            }
            calls *= 2;
        }
    }

    /// Makes `calls` calls, and gives the time that counts.
    fn time_calls(&mut self, calls: u64) -> Result<Duration> {
        let (world, run) = (self.world, self.collective.run);
        if self.call.len * size_of::<f64>() <= LOOP_TIMED_BYTES {
            world.barrier()?;
            let start = Instant::now();
            for _ in 0..calls {
                self.prepare();
                run(world, &mut self.call, self.input, self.output)?;
            }
            return Ok(start.elapsed());
        }
        let mut spent = Duration::ZERO;
        for _ in 0..calls {
            self.prepare();
            // Or the wait for another rank's rewrite would count as part of the call.
            world.barrier()?;
            let start = Instant::now();
            run(world, &mut self.call, self.input, self.output)?;
            spent += start.elapsed();
        }
        Ok(spent)
    }

    /// Moves on to the next root, and writes a new input. With an unchanged input, peers would
    /// read cache lines that they already hold, which no real program has the luck to do.
    #[inline]
    fn prepare(&mut self) {
        let (call, Collective { kind, senders, numbers, .. }) = (&mut self.call, self.collective);
        call.number += 1;
        if *kind != Kind::FixedRoot {
            call.root = if call.root + 1 == call.ranks { 0 } else { call.root + 1 };
        }
        let first = call.first_value(call.rank);
        if let Kind::Halo(faces) = kind {
            faces.rewrite(self.input, call.len, first);
        } else if senders.includes(call) {
            let input = if *kind == Kind::Owning { &mut call.owned[..] } else { &mut *self.input };
            numbers.rewrite(input, first);
            black_box(input.as_ptr());
        }
    }

    fn slowest(&self, time: Duration) -> Result<f64> {
        Ok(self.world.all_reduce(&time.as_secs_f64(), op::Max)?)
    }

    fn verify(&self) -> Result<()> {
        let Self { call, collective, .. } = self;
        let Collective { name, kind, buffers, numbers, receivers, expected, .. } = collective;
        if !receivers.includes(call) {
            return Ok(());
        }
        let (in_place, listed) = (buffers.1 == Pieces::None, call.list.concat());
        let buffer = if in_place { &*self.input } else { &*self.output };
        let result = match kind {
            Kind::Owning if !in_place => &listed,
            Kind::Owning | Kind::Allocating => &call.owned,
            _ => buffer,
        };
        ensure!(result.len() == buffer.len(), "{name} gave a result of the wrong length");
        let matrix = call.matrices[usize::from(!in_place)];
        for i in 0..numbers.count(matrix.elements()) {
            let found = numbers.read(result, matrix.place(i));
            let expected = numbers.rounded(expected(call, i));
            ensure!(
                found == expected,
                "{name} gave rank {} a wrong result: element {i} is {found}, not {expected}",
                call.rank
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::collectives::find;
    use super::*;

    #[test]
    fn a_wrong_element_fails_the_case() {
        let faulty = Box::leak(Box::new(Collective {
            run: |_, _, input, output| {
                output[..3].copy_from_slice(&input[..3]);
                Ok(())
            },
            ..*find("gather").unwrap()
        }));
        let world = rankwise::init().unwrap();
        let measure = |bytes| {
            let case = Case { collective: faulty, bytes };
            measure(&world, Mode::Processes, case, Duration::ZERO, Figure::SlowestMean)
        };
        assert!(measure(24).is_ok());
        let error = measure(32).unwrap_err().to_string();
        assert!(error.contains("gather gave rank 0 a wrong result: element 3 is -1"), "{error}");
    }
}
