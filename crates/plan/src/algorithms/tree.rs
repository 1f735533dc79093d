//! Partial results go up a tree, and the result comes down.
//!
//! The nodes are aligned blocks of `FAN`, `FAN²`, .. ranks, which are subtrees of the promised
//! order. One member leads each block, and a rank hears from at most `FAN - 1` peers on each of
//! `log n` levels: for many ranks. With one part a leader reads `(FAN - 1) m` bytes a level. With
//! `FAN` parts, each led by other members, that falls to `m`.

use crate::builder::{Builder, Stream};
use crate::call::Collective;
use crate::plan::{Portion, Sink, Source};
use std::ops::Range;

/// A power of two, or blocks would not be subtrees.
pub(super) const FAN: usize = 8;

/// One part's tree.
struct Tree {
    part: usize,
    /// With a single tree the root leads every block that holds it, which saves a hop.
    favourite: Option<usize>,
}

/// The nodes below a `block` of two or more ranks.
pub(super) fn children(block: Range<usize>) -> impl ExactSizeIterator<Item = Range<usize>> {
    let width = FAN.pow((block.len() - 1).ilog(FAN));
    block.clone().step_by(width).map(move |start| start..block.end.min(start + width))
}

/// The rank that `rank` reports to, and the blocks whose leaders report to it.
pub(super) fn place<I: IntoIterator<Item = Range<usize>>>(
    rank: usize,
    size: usize,
    leader: impl Fn(&Range<usize>) -> usize,
    children: impl Fn(Range<usize>) -> I,
) -> (Option<usize>, Vec<Range<usize>>) {
    let (mut block, mut parent, mut below) = (0..size, None, Vec::new());
    while block.len() > 1 {
        let leader = leader(&block);
        if leader != rank {
            parent = Some(leader);
        }
        for child in children(block.clone()) {
            if child.contains(&rank) {
                block = child;
            } else if leader == rank {
                below.push(child);
            }
        }
    }
    (parent, below)
}

impl Tree {
    fn leader(&self, block: Range<usize>) -> usize {
        match self.favourite {
            Some(root) if block.contains(&root) => root,
            _ if block.len() == 1 => block.start,
            _ => {
                let mut children = children(block);
                self.leader(children.nth(self.part % children.len()).expect("it is in range"))
            }
        }
    }
}

pub(super) fn build(b: &mut Builder, parts: usize) {
    b.cut_into(parts);
    b.limit_outlets(2 * parts);
    b.allow_copies();
    for part in 0..parts {
        build_tree(b, parts, &Tree { part, favourite: (parts == 1).then_some(b.call.root) });
    }
}

fn build_tree(b: &mut Builder, parts: usize, tree: &Tree) {
    let (rank, root, collective) = (b.rank, b.call.root, b.call.collective);
    let portion = Portion { part: tree.part, ..Portion::default() };
    let up = |partial| Stream { partial, ..Stream::to_one(tree.part, tree.part) };
    let down = Stream::to_many(parts + tree.part, tree.part);
    let (parent, below) = place(rank, b.size, |block| tree.leader(block.clone()), children);

    let mut subtrees = vec![(rank..rank + 1, Source::Input(rank))];
    for block in below.iter().filter(|_| collective.combines()) {
        subtrees.push((block.clone(), b.inlet(tree.leader(block.clone()), up(block.len() > 1))));
    }
    subtrees.sort_by_key(|(ranks, _)| ranks.start);

    // A reduce's result goes straight from the top to the root.
    let top = tree.leader(0..b.size);
    let (above, readers) = match collective {
        Collective::Reduce if rank == top => (None, Vec::from_iter((rank != root).then_some(root))),
        Collective::Reduce => ((rank == root).then_some(top), Vec::new()),
        _ => (parent, below.iter().map(|block| tree.leader(block.clone())).collect()),
    };
    let own = b.has_output(rank).then_some(Sink::Output(rank));
    let sinks = b.outlet(readers, down).into_iter().chain(own);

    let Some(parent) = parent else {
        b.total(portion, subtrees, sinks);
        return;
    };
    if collective.combines() {
        let outlet = b.outlet(vec![parent], up(!below.is_empty()));
        b.total(portion, subtrees, outlet);
    }
    if let Some(above) = above {
        let source = b.inlet(above, down);
        b.copy(portion, source, sinks);
    }
}
