//! Says who differed, in what and where, when an opening exchange has failed.
//!
//! Names and source lines travel only here, so they cost a healthy call nothing.

use super::call::STATEMENT;
use super::propose::Complaint;
use super::terms::{OPEN, Post, Terms};
use crate::raw::{Collective, Request};
use crate::{Error, ErrorKind};
use rankwise_transport::Link;
use std::collections::HashMap;
use std::fmt::Write;
use std::hash::Hash;

/// The most lines that a message lists, and the most runs of ranks in one.
const LISTED: usize = 8;
/// A longer field of a statement is cut.
const FIELD_BYTES: usize = 2048;

/// Why a rank, by itself, cannot go on.
pub(super) enum Grievance {
    /// Its arguments are wrong whatever the others pass.
    Arguments(Complaint),
    /// Its output does not fit what the others pass.
    Output(Complaint),
}

/// Publishes this rank's account of the call.
pub(super) fn state_case(link: &Link, call: u64, request: &Request, grievance: Option<&Grievance>) {
    let (arguments, output) = match grievance {
        Some(Grievance::Arguments(text)) => (&**text, ""),
        Some(Grievance::Output(text)) => ("", &**text),
        None => ("", ""),
    };
    let operator = request.kernel.and_then(|kernel| kernel.builtin);
    let operator = operator.map_or("a closure".into(), |builtin| format!("{builtin:?}"));
    let subject = request.subject.map_or(String::new(), |subject| subject.to_string());
    let (operation, site) = (request.operation.to_string(), request.site.to_string());
    let element = request.element.map_or(String::new(), |element| element.to_string());
    let fields = [&operation, &operator, &site, arguments, output, &subject, &element];
    let text =
        fields.map(|field| field[..field.floor_char_boundary(FIELD_BYTES)].replace('\0', " "));
    let (text, post) = (text.join("\0"), Post(link.draft(link.rank(), call, STATEMENT)));
    // SAFETY: the post is this rank's, and has room for seven fields.
    link.measure(call, STATEMENT, unsafe { post.set_text(&text) });
    link.publish(call, STATEMENT, &Vec::from_iter(0..link.size()));
}

struct Statement {
    terms: Terms,
    operation: String,
    operator: String,
    site: String,
    arguments: String,
    output: String,
    subject: String,
    /// Empty if it is left open.
    element: String,
}

impl Statement {
    /// # Safety
    ///
    /// The rank has published its terms and its statement.
    unsafe fn read(link: &Link, call: u64, rank: usize) -> Self {
        let post = Post(link.draft(rank, call, STATEMENT));
        let mut terms = Terms::new();
        // SAFETY: the caller's promise.
        let text = String::from_utf8_lossy(unsafe {
            terms.read(Post(link.draft(rank, call, 0)));
            post.text()
        });
        let mut fields = text.split('\0').map(str::to_owned);
        let [operation, operator, site, arguments, output, subject, element] =
            std::array::from_fn(|_| fields.next().unwrap_or_default());
        Self { terms, operation, operator, site, arguments, output, subject, element }
    }

    /// As `f64[3, 4]`, with `_` for what the rank leaves open.
    fn array(&self, open_axis: Option<usize>) -> String {
        let element = if self.element.is_empty() { "_" } else { &self.element };
        let extent = |(axis, &extent): (usize, &usize)| match extent {
            OPEN => "_".into(),
            _ if Some(axis) == open_axis => "_".into(),
            _ => extent.to_string(),
        };
        let extents: Vec<String> = self.terms.shape().iter().enumerate().map(extent).collect();
        let extents = self.terms.form.ndim().map_or("..".into(), |_| extents.join(", "));
        format!("{element}[{extents}]")
    }
}

/// The first rank whose value is not the commonest. Among equally common values, `favourite`'s
/// counts as right, or else the lowest rank's.
pub(crate) fn dissenter<V: Eq + Hash>(values: &[Option<V>], favourite: usize) -> Option<usize> {
    let mut votes = HashMap::<_, usize>::new();
    values.iter().flatten().for_each(|value| *votes.entry(value).or_default() += 1);
    let support = |&rank: &usize| (values[rank].as_ref().map(|v| votes[v]), rank == favourite);
    let common = &values[(0..values.len()).rev().max_by_key(support)?];
    values.iter().position(|value| value.is_some() && value != common)
}

/// As "ranks 0-1, 3".
pub(crate) fn name_ranks(ranks: &[usize]) -> String {
    let runs: Vec<_> = ranks.chunk_by(|&a, &b| a + 1 == b).collect();
    let name = |run: &&[usize]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let names: Vec<_> = runs.iter().take(LISTED).map(name).collect();
    let (plural, more) = (if ranks.len() == 1 { "" } else { "s" }, runs.len() > LISTED);
    format!("rank{plural} {}{}", names.join(", "), if more { ", .." } else { "" })
}

/// One line for each set of ranks that said the same thing at the same place.
pub(crate) fn tabulate<'a>(rows: impl Iterator<Item = (usize, String, &'a str)>) -> String {
    let (mut lines, mut index) = (Vec::<(Vec<usize>, String, &str)>::new(), HashMap::new());
    for (rank, text, site) in rows {
        let line = *index.entry((text.clone(), site)).or_insert(lines.len());
        if line == lines.len() {
            lines.push((Vec::new(), text, site));
        }
        lines[line].0.push(rank);
    }
    let listed =
        lines.iter().take(LISTED).map(|(ranks, text, site)| (name_ranks(ranks), text, site));
    let listed: Vec<_> = listed.collect();
    let (who, what) = listed.iter().fold((0, 0), |most, (ranks, text, _)| {
        (most.0.max(ranks.len()), most.1.max(text.chars().count()))
    });
    let mut table = String::new();
    for (ranks, text, site) in listed {
        let _ = write!(table, "\n  {ranks:who$}   {text:what$}   {site}");
    }
    if lines.len() > LISTED {
        let _ = write!(table, "\n  and {} more lines", lines.len() - LISTED);
    }
    table
}

/// The error that every rank gets.
///
/// # Safety
///
/// Every rank has published its terms and its statement.
pub(super) unsafe fn verdict(link: &Link, call: u64, request: &Request) -> Error {
    // SAFETY: the caller's promise.
    let read = |rank| unsafe { Statement::read(link, call, rank) };
    let all: Vec<_> = (0..link.size()).map(read).collect();
    let table = |text: &dyn Fn(usize, &Statement) -> String| {
        let rows = all.iter().enumerate().map(|(rank, own)| (rank, text(rank, own), &*own.site));
        tabulate(rows.filter(|row| !row.1.is_empty()))
    };
    let differ = |favourite, value: &dyn Fn(&Terms) -> Option<u64>| {
        dissenter(&all.iter().map(|own| value(&own.terms)).collect::<Vec<_>>(), favourite)
    };
    let mismatch = |culprit, title: &str, table: String| {
        let text = format!("ranks disagree in call {call}{title}{table}");
        Error::new(ErrorKind::Mismatch, culprit, text)
    };

    let whole_operation = |terms: &Terms| {
        let head = terms.head;
        Some(u32::from_le_bytes([head.operation, head.collective, head.manner, 0]).into())
    };
    let complainer = all.iter().position(|own| !own.arguments.is_empty());
    // A rank that objects to an operation need not know which collective it opens with.
    let operation = |terms: &Terms| Some(terms.head.operation.into());
    if let Some(culprit) =
        differ(0, if complainer.is_some() { &operation } else { &whole_operation })
    {
        return mismatch(Some(culprit), ": operation", table(&|_, own| own.operation.clone()));
    }
    let operation = request.operation;
    let about = |aspect| format!(", {operation}: {aspect}");
    // A rank that wrongly takes itself for the root has no array, but that is not the fault.
    if let Some(culprit) = differ(0, &|terms| Some(terms.head.root.into()))
        && request.subject.is_none()
        && all.iter().all(|own| usize::from(own.terms.head.root) < all.len())
    {
        let roots = table(&|_, own| format!("root {}", own.terms.head.root));
        return mismatch(Some(culprit), &about("root"), roots);
    }
    if let Some(culprit) = complainer {
        let table = table(&|_, own| own.arguments.clone());
        let text = format!("invalid argument in call {call}, {operation}{table}");
        return Error::new(ErrorKind::InvalidArgument, Some(culprit), text);
    }
    let subjects: Vec<_> = all.iter().map(|own| Some(&own.subject)).collect();
    if let Some(culprit) = dissenter(&subjects, 0) {
        return mismatch(Some(culprit), &about("input"), table(&|_, own| own.subject.clone()));
    }
    if let Some(culprit) = differ(0, &|terms| Some(terms.head.operator.into())) {
        return mismatch(Some(culprit), &about("operator"), table(&|_, own| own.operator.clone()));
    }
    let axes = |terms: &Terms| [terms.head.split_axis, terms.head.join_axis];
    if let Some(culprit) = differ(0, &|terms| Some(u16::from_le_bytes(axes(terms)).into())) {
        let text = |_, own: &Statement| match (request.collective, axes(&own.terms)) {
            (Collective::AllToAll, [split, join]) => format!("axes {split} and {join}"),
            (_, [split, join]) => format!("axis {}", split.max(join)),
        };
        return mismatch(Some(culprit), &about("axis"), table(&text));
    }

    let (root, ragged) = (request.root, request.ragged_axis());
    let receives = |rank| !request.collective.takes_from(rank, root);
    let arrays = table(&|rank, own| own.array(ragged.filter(|_| receives(rank))));
    let elements = all.iter().map(|own| Some(&own.element).filter(|element| !element.is_empty()));
    if let Some(culprit) = dissenter(&Vec::from_iter(elements), root) {
        return mismatch(Some(culprit), &about("element type"), arrays);
    }
    let in_extent = |axis: usize| {
        differ(root, &|terms| terms.shape().get(axis).filter(|&&n| n != OPEN).map(|&n| n as u64))
    };
    let mut axes = (0..all[root].terms.shape().len()).filter(|&axis| Some(axis) != ragged);
    let in_ndim = differ(root, &|terms| terms.form.ndim().map(|ndim| ndim as u64));
    match in_ndim.or_else(|| axes.find_map(in_extent)) {
        Some(culprit) => mismatch(Some(culprit), &about("shape"), arrays),
        None => {
            let culprit = all.iter().position(|own| !own.output.is_empty());
            mismatch(culprit, &about("shape"), table(&|_, own| own.output.clone()))
        }
    }
}
