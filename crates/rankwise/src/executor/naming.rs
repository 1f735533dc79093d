//! The exchange in which ranks compare or learn an element type's [`Name`].
//!
//! Terms say only that the type has one. So other calls pay nothing for it.

use super::Member;
use super::call::STATEMENT;
use super::terms::Post;
use crate::raw::{ElementType, Name};
use rankwise_transport::{Link, POST_BYTES};

const WORD: usize = size_of::<u64>();
const _: () = assert!(WORD + Name::MAX_BYTES <= POST_BYTES);

/// The index of its posts, which lies between those of the opening and of the confirmation.
pub(super) fn index(member: &Member) -> usize {
    STATEMENT - member.rounds.len() - 1
}

/// A rank that leaves the type open publishes an empty name.
pub(super) fn publish(link: &Link, call: u64, index: usize, element: Option<ElementType>) {
    let text = element.and_then(|element| element.kind.name()).map_or("", Name::text);
    let post = Post(link.draft(link.rank(), call, index));
    // SAFETY: the post is this rank's, and has room for any name.
    link.measure(call, index, unsafe { post.set_text(text) });
    link.publish(call, index, &Vec::from_iter(0..link.size()));
}

/// The name that the ranks have given, unless they differ.
///
/// # Safety
///
/// Every rank has published its own.
pub(super) unsafe fn common(link: &Link, call: u64, index: usize) -> Option<Name> {
    // SAFETY: the caller's promise.
    let read = |rank| unsafe { Post(link.draft(rank, call, index)).text() };
    let mut given = (0..link.size()).map(read).filter(|text| !text.is_empty());
    let first = given.next()?;
    given.all(|text| text == first).then(|| Name::received(first))?
}
