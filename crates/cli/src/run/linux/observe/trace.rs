//! The timeline of `--trace`, in Chrome's JSON trace format.
//!
//! Each rank is one of the format's processes, and each of its tracks a thread. Perfetto draws
//! slices on one track only if they nest, so a call that overlaps another goes on the next track.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap};
use std::io::{self, Write};

use rankwise_transport::journal::{Event, Record};
use serde::Serialize;
use serde_json::json;

use super::history::{History, id};

/// A slice (phase `X`), or an instant (phase `i`). Times are in microseconds.
#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    ph: &'a str,
    pid: usize,
    tid: usize,
    ts: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    dur: Option<f64>,
    args: Details<'a>,
}

#[derive(Default, Serialize)]
struct Details<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    site: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    call: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_for: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    waited_us: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unfinished: bool,
}

fn microseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1000.0
}

/// Gives calls, taken in the order of their starts, the lowest track that is free.
#[derive(Default)]
struct Tracks {
    count: usize,
    free: BTreeSet<usize>,
    /// When each of the other tracks becomes free.
    busy: BinaryHeap<Reverse<(u64, usize)>>,
}

impl Tracks {
    /// `None` if a new track is needed.
    fn find(&mut self, start: u64) -> Option<usize> {
        while let Some(&Reverse((_, id))) = self.busy.peek().filter(|next| next.0.0 <= start) {
            self.busy.pop();
            self.free.insert(id);
        }
        self.free.pop_first()
    }
}

struct Writer<'a, W> {
    history: &'a History,
    out: W,
    is_empty: bool,
    /// Processes and threads share one series of ids. It skips 0, which means the idle task.
    last_id: usize,
}

pub fn write(history: &History, out: impl Write) -> io::Result<()> {
    let mut writer = Writer { history, out, is_empty: true, last_id: 0 };
    writer.out.write_all(br#"{"displayTimeUnit":"ns","traceEvents":["#)?;
    history.records.iter().try_for_each(|record| writer.rank(record))?;
    writeln!(writer.out, "\n]}}")
}

/// What to tell the user, if the trace lacks events.
pub fn omissions(history: &History) -> Option<String> {
    let dropped: u64 = history.records.iter().map(|record| record.dropped).sum();
    let kept: usize = history.records.iter().map(|record| record.events.len()).sum();
    (dropped > 0).then(|| {
        format!("the trace has each rank's first and last calls, {kept} in all; {dropped} between them were dropped")
    })
}

impl<W: Write> Writer<'_, W> {
    fn put(&mut self, entry: &impl Serialize) -> io::Result<()> {
        self.out.write_all(if std::mem::take(&mut self.is_empty) { b"\n" } else { b",\n" })?;
        Ok(serde_json::to_writer(&mut self.out, entry)?)
    }

    fn describe(&mut self, what: &str, pid: usize, tid: usize, name: &str) -> io::Result<()> {
        self.put(&json!({"name": what, "ph": "M", "pid": pid, "tid": tid, "args": {"name": name}}))
    }

    fn new_track(&mut self, pid: usize, name: &str) -> io::Result<usize> {
        self.last_id += 1;
        self.describe("thread_name", pid, self.last_id, name).map(|()| self.last_id)
    }

    fn instant(&mut self, pid: usize, name: &str, time: u64, args: Details) -> io::Result<()> {
        let ts = microseconds(time.saturating_sub(self.history.start));
        self.put(&Entry { name, ph: "i", pid, tid: pid, ts, dur: None, args })
    }

    fn rank(&mut self, record: &Record) -> io::Result<()> {
        let (rank, pid) = (self.history.name(id(record)), self.last_id + 1);
        self.describe("process_name", pid, pid, &rank)?;
        let [mut blocking, mut background] = <[Tracks; 2]>::default();
        blocking.free.insert(self.new_track(pid, &rank)?);
        blocking.count = 1;

        if record.dropped > 0 {
            let (name, last) =
                (format!("{} calls dropped", record.dropped), record.events.len() / 2 - 1);
            self.instant(pid, &name, record.events[last].end, Details::default())?;
        }
        let finished = record.events.iter().map(|event| (event, false));
        let mut events =
            Vec::from_iter(finished.chain(record.unfinished.iter().map(|e| (e, true))));
        events.sort_by_key(|(event, _)| event.start);
        for (event, unfinished) in events {
            let Some(site) = record.site(event) else {
                let args = Details { error: record.error(event), ..Details::default() };
                self.instant(pid, "error", event.start, args)?;
                continue;
            };
            let (tracks, kind) = match site.background {
                true => (&mut background, "non-blocking"),
                false => (&mut blocking, "thread"),
            };
            let tid = match tracks.find(event.start) {
                Some(tid) => tid,
                None => {
                    tracks.count += 1;
                    self.new_track(pid, &format!("{rank}, {kind} {}", tracks.count))?
                }
            };
            tracks.busy.push(Reverse((event.end, tid)));
            let args = Details { site: Some(&site.place), unfinished, ..details(record, event) };
            let name = match (unfinished, &args.error) {
                (true, _) => &format!("{} (unfinished)", site.name),
                (false, Some(_)) => &format!("{} (failed)", site.name),
                (false, None) => &site.name,
            };
            let ts = microseconds(event.start.saturating_sub(self.history.start));
            let dur = Some(microseconds(event.end - event.start));
            self.put(&Entry { name, ph: "X", pid, tid, ts, dur, args })?;
        }
        Ok(())
    }
}

fn details(record: &Record, event: &Event) -> Details<'static> {
    let waited = event.waited > 0;
    Details {
        bytes: Some(event.bytes),
        call: (event.call > 0).then_some(event.call),
        waited_for: waited.then_some(event.awaited),
        waited_us: waited.then(|| microseconds(event.waited)),
        error: record.error(event),
        ..Details::default()
    }
}
