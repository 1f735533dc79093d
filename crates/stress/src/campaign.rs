//! Many jobs, each of which follows from one seed.

use crate::job::{Launchers, Order, Setup, Transcript, Transport};
use anyhow::{Result, ensure};
use rankwise_trial::Dice;
use std::sync::Mutex;

#[derive(clap::Args)]
pub struct Args {
    /// The first seed
    #[arg(long, default_value_t = 0)]
    seed: usize,
    /// How many jobs to run. A single one is shown in full
    #[arg(long, default_value_t = 1)]
    runs: usize,
    /// How many run at once. They mostly sleep
    #[arg(long, default_value_t = 4)]
    jobs: usize,
    /// Pass over the seeds that are for other transports
    #[arg(long, value_delimiter = ',')]
    only: Vec<Transport>,
    #[command(flatten)]
    pub launchers: Launchers,
}

impl Args {
    /// Runs the job that `order` gives for each seed. `judge` lists what is wrong with it.
    pub fn run(
        &self,
        order: impl Fn(usize, Setup, &mut Dice) -> Order + Sync,
        judge: impl FnMut(&Order, &Transcript) -> Vec<String> + Send,
    ) -> Result<()> {
        let orders = (self.seed..).map(|seed| {
            let dice = &mut Dice::new(seed);
            (seed, order(seed, Setup::random(Transport::random(dice), dice), dice))
        });
        let wanted = |(_, order): &(usize, Order)| {
            let transport = order.setup.transport;
            self.launchers.can_start(transport)
                && (self.only.is_empty() || self.only.contains(&transport))
        };
        ensure!(
            self.only.iter().all(|&only| self.launchers.can_start(only)),
            "mpi needs --mpiexec"
        );
        let (orders, verdicts) =
            (Mutex::new(orders.filter(wanted).take(self.runs)), Mutex::new((judge, Vec::new())));
        let work = || -> Result<()> {
            while let Some((seed, order)) = { orders.lock().unwrap().next() } {
                let transcript = order.run(false)?;
                let (judge, failed) = &mut *verdicts.lock().unwrap();
                let flaws = [transcript.flaws(), judge(&order, &transcript)].concat();
                if !flaws.is_empty() || self.runs == 1 {
                    println!("--- seed {seed}: {:?}\n{:?}\n{transcript}", order.setup, order.role);
                }
                flaws.iter().for_each(|flaw| println!("FLAW in seed {seed}: {flaw}"));
                failed.extend((!flaws.is_empty()).then_some(seed));
            }
            Ok(())
        };
        std::thread::scope(|scope| {
            let workers = Vec::from_iter((0..self.jobs.max(1)).map(|_| scope.spawn(work)));
            workers.into_iter().try_for_each(|worker| worker.join().unwrap())
        })?;
        let failed = verdicts.into_inner().unwrap().1;
        println!("{} runs, of which {} failed", self.runs, failed.len());
        ensure!(failed.is_empty(), "replay each with --seed N: {failed:?}");
        Ok(())
    }
}
