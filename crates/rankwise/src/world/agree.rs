//! Checks an argument that is too long for a call's fingerprint, such as a tree.

use super::{World, given, maybe_sending, sending};
use crate::executor::{dissenter, tabulate};
use crate::raw::{Collective, Operation, Request, Site};
use crate::{Error, ErrorKind, Result, op};

/// The most bytes of a rank's argument that an error shows.
const SHOWN: usize = 72;

impl World {
    /// Fails with [`ErrorKind::Mismatch`] on every rank unless all pass the same `text`, which
    /// spells out the `aspect` of the call in full. An `Err` is this rank's objection to its own.
    #[track_caller]
    pub(crate) fn agree(
        &self,
        operation: Operation,
        aspect: &str,
        text: Result<&str, &str>,
    ) -> Result<()> {
        let (own, objection) = (text.unwrap_or_default(), text.err());
        let request = maybe_sending(Collective::Broadcast, Some(own.as_bytes()));
        let first: Vec<u8> = given(self.run_fresh(Request { operation, objection, ..request })?);

        let common = own.bytes().zip(&first).take_while(|(own, first)| own == *first).count();
        let parting = if own.as_bytes() == first { u64::MAX } else { common as u64 };
        let kernel = Some(op::sealed::Operator::<u64>::kernel(&op::Min));
        let request =
            Request { operation, kernel, sequel: true, ..sending(Collective::AllReduce, &parting) };
        match given(self.run_fresh::<u64>(request)?) {
            u64::MAX => Ok(()),
            parting => Err(self.disagree(operation, aspect, excerpt(own, parting as usize))?),
        }
    }

    /// Fails the group with a table of what each rank passed.
    #[track_caller]
    fn disagree(&self, operation: Operation, aspect: &str, own: String) -> Result<Error> {
        let own = format!("{own}\0{}\0", Site::caller());
        let request =
            Request { operation, sequel: true, ..sending(Collective::AllGather, own.as_bytes()) };
        let all: Vec<u8> = given(self.run_fresh(request)?);
        let all = String::from_utf8_lossy(&all);
        let fields = Vec::from_iter(all.split_terminator('\0'));
        let (rows, _) = fields.as_chunks();
        let culprit = dissenter(&Vec::from_iter(rows.iter().map(|[text, _]| Some(text))), 0);
        let table =
            tabulate((0..).zip(rows).map(|(rank, &[text, site])| (rank, text.into(), site)));
        let text = format!("ranks disagree in {operation}: {aspect}{table}");
        Ok(self.group.fail(Error::new(ErrorKind::Mismatch, culprit, text)))
    }
}

/// The part of `text` round the first byte in which ranks differ.
fn excerpt(text: &str, parting: usize) -> String {
    let start = text.floor_char_boundary(parting.saturating_sub(SHOWN / 2));
    let end = text.floor_char_boundary(start + SHOWN);
    let dots = |cut| if cut { ".." } else { "" };
    format!("{}{}{}", dots(start > 0), &text[start..end], dots(end < text.len()))
}
