//! Merges several sources of bytes into whole, tagged lines. No I/O: the caller brings the time.
//!
//! An unfinished line is *held*, in the hope that the rest follows. If it does not, the line is
//! shown as it is and stays *open*: its source may add to it, until another source needs a line.

use std::mem;
use std::time::Duration;

/// A source that falls silent in mid-line for this long has probably written a prompt.
const PAUSE: Duration = Duration::from_millis(100);

/// A line that keeps growing, like a row of dots, is shown after this long.
const LONGEST_HOLD: Duration = Duration::from_secs(1);

/// C's stdio writes to a pipe in blocks of this size, wherever the lines end. A line that is cut
/// at such a size is very likely no prompt, and is held for `BLOCK_HOLD`.
const BLOCK_BYTES: usize = 4096;
const BLOCK_HOLD: Duration = Duration::from_secs(10);

/// The ranks share this much room for held lines, but each gets an amount within `HELD_BYTES`.
const TOTAL_HELD_BYTES: usize = 64 << 20;
const HELD_BYTES: (usize, usize) = (16 << 10, 4 << 20);

#[derive(Clone, Copy, PartialEq)]
pub struct SourceId(usize);

#[derive(Default)]
struct Source {
    tag: String,
    held: Vec<u8>,
    /// When the first held byte came, and when the held bytes are to be shown.
    since: Duration,
    due: Duration,
    /// Its open line was ended for it, so a line ending that comes next is redundant.
    cut: bool,
}

/// The lines of one destination.
pub struct Lines {
    tagged: bool,
    max_held_bytes: usize,
    sources: Vec<Source>,
    open: Option<SourceId>,
    ready: Vec<u8>,
}

impl Lines {
    pub fn new(ranks: usize, tagged: bool) -> Self {
        let max_held_bytes = (TOTAL_HELD_BYTES / ranks).clamp(HELD_BYTES.0, HELD_BYTES.1);
        Self { tagged, max_held_bytes, sources: Vec::new(), open: None, ready: Vec::new() }
    }

    pub fn add_source(&mut self, rank: usize) -> SourceId {
        let tag = if self.tagged { format!("[{rank}] ") } else { String::new() };
        self.sources.push(Source { tag, ..Source::default() });
        SourceId(self.sources.len() - 1)
    }

    /// Takes the result of one read.
    pub fn feed(&mut self, id: SourceId, bytes: &[u8], now: Duration) {
        let mut rest = bytes;
        while let Some(end) = memchr::memchr(b'\n', rest) {
            let line;
            (line, rest) = rest.split_at(end + 1);
            self.show(id, line);
        }
        if rest.is_empty() {
            return;
        }
        let source = &mut self.sources[id.0];
        if self.open == Some(id) || source.held.len() + rest.len() > self.max_held_bytes {
            return self.show(id, rest);
        }
        if source.held.is_empty() {
            source.since = now;
        }
        source.held.extend_from_slice(rest);
        source.due = if rest.contains(&b'\r') && rest.last() != Some(&b'\r') {
            // A progress line redraws itself, and may never pause.
            source.since + PAUSE
        } else if bytes.len().is_multiple_of(BLOCK_BYTES) {
            now + BLOCK_HOLD
        } else {
            (now + PAUSE).min(source.since + LONGEST_HOLD)
        };
    }

    /// When [`Self::show_due`] next has work to do.
    pub fn next_due(&self) -> Option<Duration> {
        self.sources.iter().filter(|source| !source.held.is_empty()).map(|source| source.due).min()
    }

    /// Shows the unfinished lines that have been held long enough.
    pub fn show_due(&mut self, now: Duration) {
        for index in 0..self.sources.len() {
            if self.sources[index].due <= now {
                self.show(SourceId(index), b"");
            }
        }
    }

    /// The source has no more to say. Untagged output gains no final newline: it may be binary.
    pub fn end(&mut self, id: SourceId) {
        self.show(id, b"");
        if self.tagged && self.open == Some(id) {
            self.close_line();
        }
    }

    /// Adds whole lines of the launcher's own.
    pub fn announce(&mut self, text: &str) {
        self.close_line();
        self.ready.extend_from_slice(text.as_bytes());
    }

    /// The bytes that are now to be written.
    pub fn take_ready(&mut self) -> Vec<u8> {
        mem::take(&mut self.ready)
    }

    /// Shows what the source holds and then `more`, which has a newline at most at its end.
    fn show(&mut self, id: SourceId, more: &[u8]) {
        let held = mem::take(&mut self.sources[id.0].held);
        let Some(&last) = more.last().or(held.last()) else { return };
        let was_cut = mem::take(&mut self.sources[id.0].cut);
        if was_cut && held.is_empty() && matches!(more, b"\n" | b"\r\n") {
            return;
        }
        if self.open != Some(id) {
            self.close_line();
            self.ready.extend_from_slice(self.sources[id.0].tag.as_bytes());
        }
        self.ready.extend_from_slice(&held);
        self.ready.extend_from_slice(more);
        self.open = (last != b'\n').then_some(id);
    }

    fn close_line(&mut self) {
        if let Some(id) = self.open.take() {
            self.ready.push(b'\n');
            self.sources[id.0].cut = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: Duration = Duration::ZERO;

    fn two_ranks(tagged: bool) -> (Lines, SourceId, SourceId) {
        let mut lines = Lines::new(2, tagged);
        let (a, b) = (lines.add_source(0), lines.add_source(1));
        (lines, a, b)
    }

    fn shown_at(lines: &mut Lines, now: Duration) -> String {
        lines.show_due(now);
        String::from_utf8(lines.take_ready()).unwrap()
    }

    #[test]
    fn lines_are_whole_however_the_reads_fall() {
        for size in 1..12 {
            let (mut lines, a, b) = two_ranks(true);
            for piece in b"one\r\n\nthree".chunks(size) {
                lines.feed(a, piece, START);
                lines.feed(b, b"x\n", START);
            }
            lines.end(a);
            let shown = shown_at(&mut lines, START).replace("[1] x\n", "");
            assert_eq!(shown, "[0] one\r\n[0] \n[0] three\n");
        }
    }

    #[test]
    fn a_prompt_shows_after_a_pause_and_goes_on_without_a_tag() {
        let (mut lines, a, _) = two_ranks(true);
        lines.feed(a, b"N = ", START);
        assert_eq!(shown_at(&mut lines, PAUSE / 2), "");
        assert_eq!(lines.next_due(), Some(PAUSE));
        assert_eq!(shown_at(&mut lines, PAUSE), "[0] N = ");
        assert_eq!(lines.next_due(), None);
        lines.feed(a, b"5", PAUSE);
        assert_eq!(shown_at(&mut lines, PAUSE), "5");
    }

    #[test]
    fn another_source_closes_an_open_line() {
        for (rest, expected) in [("5\n", "[0] 5\n"), ("\n", ""), ("\n\n", "[0] \n")] {
            let (mut lines, a, b) = two_ranks(true);
            lines.feed(a, b"N = ", START);
            lines.show_due(PAUSE);
            lines.feed(b, b"hello\n", PAUSE);
            lines.feed(a, rest.as_bytes(), PAUSE);
            assert_eq!(shown_at(&mut lines, PAUSE), format!("[0] N = \n[1] hello\n{expected}"));
        }
    }

    #[test]
    fn a_line_that_never_pauses_shows_all_the_same() {
        for (piece, limit) in [("\r5%", PAUSE), ("5%\r", LONGEST_HOLD), (".", LONGEST_HOLD)] {
            let (mut lines, a, _) = two_ranks(true);
            let first_shown = (0..100).map(|step| PAUSE / 2 * step).find(|&now| {
                lines.feed(a, piece.as_bytes(), now);
                !shown_at(&mut lines, now).is_empty()
            });
            assert_eq!(first_shown, Some(limit), "{piece:?}");
        }
    }

    #[test]
    fn a_line_cut_by_a_block_buffer_waits_for_its_rest() {
        let (mut lines, a, _) = two_ranks(false);
        let first = "x".repeat(BLOCK_BYTES - 3) + "\n";
        lines.feed(a, format!("{first}ab").as_bytes(), START);
        assert_eq!(shown_at(&mut lines, LONGEST_HOLD), first);
        assert_eq!(shown_at(&mut lines, BLOCK_HOLD), "ab");
    }

    #[test]
    fn an_endless_line_is_not_held() {
        let (mut lines, a, _) = two_ranks(false);
        let mut held = 0;
        for _ in 0..200 {
            lines.feed(a, &[b'x'; 50_000], START);
            held = held + 50_000 - lines.take_ready().len();
            assert!(held <= HELD_BYTES.1);
        }
    }

    #[test]
    fn untagged_output_gains_a_newline_only_to_part_two_writers() {
        let (mut lines, a, b) = two_ranks(false);
        for (id, text) in [(a, b"a"), (b, b"b")] {
            lines.feed(id, text, START);
            lines.end(id);
        }
        assert_eq!(shown_at(&mut lines, START), "a\nb");
        lines.announce("last\n");
        assert_eq!(shown_at(&mut lines, START), "\nlast\n");
    }
}
