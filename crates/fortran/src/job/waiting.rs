//! Waiting for what another image writes in the heap. The core does the spinning and sleeping,
//! and finds deadlocks that pass through these waits.

use super::{Image, terminate};
use crate::fault::{Fault, Outcome};
use crate::remote;
use crate::team::explain;
use rankwise::raw::Condition;
use rankwise_transport::Needs;

/// One wait. Whoever ends it must call [`Link::wake`](rankwise_transport::Link::wake).
pub trait Wait {
    /// The statement that waits.
    const NAME: &'static str;

    fn is_over(&mut self) -> bool;

    /// Why it never will be. Asked before each sleep, and followed by one more look.
    fn obstacle(&mut self) -> Option<Fault>;

    /// The images that it needs. `None` if it ends as long as they exist.
    fn needs(&self) -> Option<Needs>;

    /// What a deadlock comes to, if not the end of the job.
    fn excuse(&self) -> Option<Fault> {
        None
    }
}

struct Waiting<'a, W> {
    image: &'a Image,
    wait: &'a mut W,
    fault: Option<Fault>,
}

impl<W: Wait> Condition for Waiting<'_, W> {
    #[inline]
    fn is_met(&mut self) -> bool {
        self.wait.is_over()
    }

    /// Two images that ask each other for data then need no other thread.
    #[inline]
    fn pass_time(&mut self) -> bool {
        remote::serve(self.image)
    }

    fn is_hopeless(&mut self) -> bool {
        self.fault = self.wait.obstacle();
        self.fault.is_some()
    }

    fn needs(&self) -> Option<Needs> {
        self.wait.needs()
    }
}

impl Image {
    #[inline]
    pub fn wait<W: Wait>(&self, wait: &mut W) -> Outcome {
        let mut waiting = Waiting { image: self, wait, fault: None };
        self.world.wait_for(W::NAME, &mut waiting).map_err(|error| {
            let fault = waiting.fault.or_else(|| waiting.wait.excuse());
            fault.unwrap_or_else(|| terminate(&explain(&error)))
        })
    }
}
