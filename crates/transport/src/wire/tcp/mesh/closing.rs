//! Leaving the job without losing anything that was sent.

use super::{Door, Mesh, Peer};
use crate::wire::Discard;
use std::collections::BTreeSet;
use std::mem::{replace, take};
use std::time::{Duration, Instant};

impl Mesh {
    /// Waits only for peers whose hosts have yet to take something, and not for lost ones.
    pub(super) fn leave(&mut self) {
        // Reading goes on, or two processes that close with full windows would wait for each other.
        // No event announces an acknowledgement, hence the short naps.
        let (mut told, mut nap) = (BTreeSet::new(), Duration::from_millis(1));
        self.look(Duration::ZERO, &mut Discard);
        let start = Instant::now();
        while self.wind_down(&mut told) && start.elapsed() < self.patience {
            self.look(if self.ready.is_empty() { nap } else { Duration::ZERO }, &mut Discard);
            nap = (nap + nap / 8).min(Duration::from_millis(50));
        }
        for caller in self.door.take().into_iter().flat_map(Door::shut) {
            if caller.handshake.peer().is_some_and(|peer| self.peers[peer].is_unconnected()) {
                caller.abandon(self.process);
            }
        }
        for peer in take(&mut self.active) {
            if let Peer::Dialling(dial, _) = replace(&mut self.peers[peer], Peer::Idle) {
                dial.abandon(self.process);
            }
        }
    }

    /// Takes every connection one step towards its end, and says whether any must be waited for.
    fn wind_down(&mut self, told: &mut BTreeSet<usize>) -> bool {
        let mut waiting = false;
        for &peer in &self.active {
            waiting |= match &mut self.peers[peer] {
                Peer::Connected(connection) => {
                    if told.insert(peer) {
                        connection.say_goodbye();
                    }
                    !connection.is_settled()
                }
                other => other.backlog() > 0,
            };
        }
        waiting
    }
}
