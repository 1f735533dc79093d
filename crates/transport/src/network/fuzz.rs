//! Any frames, from any process, to a rank of a group that spans three hosts.

use super::{Frame, Kind, Network};
use crate::departure::Departure;
use crate::fuzz::{take, take_run};
use crate::host::Host;
use crate::link::Link;
use crate::mail::{BODY_BYTES, Inbox, Trays};
use crate::region::{ROUNDS, Region};
use crate::wire::{Body, FRAME_BYTES, Head, Readiness, Sink, Wire};
use std::sync::Arc;

/// This process is the first, and has a neighbour that sends nothing.
const HOSTS: [u32; 5] = [0, 0, 2, 2, 4];
const FAR: std::ops::Range<usize> = 2..5;

/// Delivers its frames at the first poll. What is sent must be fit for a real wire.
struct Script(Vec<(usize, Head, Vec<u8>)>);

impl Wire for Script {
    fn send(&mut self, to: usize, head: &Head, [front, back]: Body) {
        assert!((1..HOSTS.len()).contains(&to) && front.len() + back.len() <= FRAME_BYTES);
        // A process that closes would wait for its receipt.
        let parting = Frame::from_head(head).filter(|frame| frame.kind == Kind::Parting);
        let receipt = parting.map(|frame| Frame { kind: Kind::Parted, ..frame }.to_head());
        self.0.extend(receipt.map(|head| (to, head, Vec::new())));
    }

    fn poll(&mut self, _: Option<usize>, sink: &mut dyn Sink) -> bool {
        self.0.drain(..).map(|(from, head, body)| sink.deliver(from, &head, &body)).count() > 0
    }

    fn watch(&mut self, process: usize) {
        assert!(process < HOSTS.len());
    }

    fn shun(&mut self, process: usize) {
        assert!((1..HOSTS.len()).contains(&process));
    }

    fn knows(&self, _: usize) -> bool {
        true
    }

    fn backlog(&self, _: usize) -> usize {
        0
    }

    fn explain(&self, _: usize) -> Option<String> {
        None
    }

    fn readiness(&self) -> Option<Arc<dyn Readiness>> {
        None
    }

    fn allows_background(&self) -> bool {
        false
    }

    fn survives_loss(&self) -> bool {
        true
    }

    fn close(&mut self) {}
}

pub fn frames(mut bytes: &[u8]) {
    let frame = || {
        let ([from, scale], mut head) = (take::<[u8; 2]>(&mut bytes)?, take::<Head>(&mut bytes)?);
        // Few heads would get past the first checks, so most are given a kind and members that exist.
        if from < 0xf0 {
            let [kind, member, to] = [head[0] % 32, head[2] % 6, head[4] % 2].map(u16::from);
            head[..6].copy_from_slice(bytemuck::bytes_of(&[kind, member, to]));
            let frame = Frame::from_head(&head).map(|frame| Frame { group: 0, ..frame });
            head = frame.map_or(head, Frame::to_head);
        }
        let mut body = take_run(&mut bytes)?.to_vec();
        // Now and then a body is padded to any length that a wire lets through.
        if let Some(eighths) = scale.checked_sub(u8::MAX - 8) {
            body.resize(body.len().max(FRAME_BYTES / 8 * usize::from(eighths)), scale);
        }
        Some((FAR.start + usize::from(from) % FAR.len(), head, body))
    };
    let script = Script(std::iter::from_fn(frame).take(16).collect());
    let network = Network::new(Box::new(script), 0, HOSTS.into());
    let host = Host::of_process(None, false, Some(network));
    let ticket = Region::reserve(&host, HOSTS.len()).expect("there is memory");
    let processes = (0..HOSTS.len() as u32).collect();
    // SAFETY: the ticket is for this size, and the two members on this host each attach once.
    let links = [0, 1].map(|rank| unsafe { Link::first(&host, ticket, 0, rank, &processes) });
    let [link, _] = links.each_ref().map(|link| link.as_ref().expect("there is memory"));
    link.poll(None);

    // No frame can speak for a member of this host.
    for (call, round) in (1..=4).flat_map(|call| (0..ROUNDS).map(move |round| (call, round))) {
        let has_posted = |member: usize| link.posted(member, call, round).is_some();
        assert!(!has_posted(0) && !has_posted(1));
    }
    assert!(link.departure(0).is_none() && link.departure(1).is_none());
    link.relay(1, 0, true);
    for member in FAR {
        if let Some(Departure::GaveUp { culprit: Some(culprit), .. }) = link.departure(member) {
            assert!(culprit < HOSTS.len());
        }
        // SAFETY: it is the only one for that writer, and it ends before the link.
        let mut inbox = unsafe { Inbox::new(member) };
        while let Some(record) = inbox.front(link).expect("there is memory") {
            assert!(record.length <= BODY_BYTES);
            inbox.pop(link, &mut Trays::default(), record);
        }
    }
    link.leave(&Departure::Finished);
    // SAFETY: the member has left, its boxes are gone, and it wrote to nobody.
    unsafe { link.close_mail(&[]) };
}
