//! Entry points for `cargo xtask test fuzz`. Each takes any bytes, and panics only on a fault.

// The private parsers are compiled here again, so that their modules need show nothing more.
#![allow(dead_code, clippy::duplicate_mod)]

#[path = "mail/envelope.rs"]
mod envelope;
#[path = "world/mesh/halo/terms.rs"]
mod halo;
#[path = "executor/terms.rs"]
mod terms;

use crate::exact::Accumulator;
use crate::exact::wire::{FLAG_WORDS, LIMBS};
use crate::raw::{ElementType, Kind};
use crate::value::{Attachment, decode, decode_with, encode};
use rankwise_transport::fuzz::{Target, take};
use rankwise_transport::{LABEL_BYTES, Link, Outbox, Trays};
use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::BTreeMap;
use terms::{Form, OPEN, Post, Terms, flag};

/// One for each of this crate's parsers.
pub const TARGETS: &[Target] = &[
    ("value", value),
    ("terms", any_terms),
    ("agreement", agreement),
    ("envelope", envelope),
    ("halo-terms", halo_terms),
    ("exact-words", exact_words),
];

/// Each way in which serde asks for something.
#[derive(Serialize, Deserialize)]
enum Shape {
    Unit,
    Newtype(Option<Box<Shape>>),
    Tuple(i8, u128, f32, char),
    Numbers(Vec<f64>, Vec<u8>, [u16; 2]),
    Struct { list: Vec<Shape>, map: BTreeMap<String, bool> },
    Buffered(Buffered),
}

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
enum Buffered {
    Number(i64),
    List(Vec<Buffered>),
    Flat {
        id: u8,
        #[serde(flatten)]
        rest: BTreeMap<String, Buffered>,
    },
}

/// What can be decoded can be encoded, and that comes back unchanged.
fn value(bytes: &[u8]) {
    fn check<T: Serialize + DeserializeOwned>(bytes: &[u8]) {
        let rewrite = |bytes: &[u8]| {
            let mut out = Vec::new();
            let attachments = [Attachment::adopt(vec![1u8; 5]), Attachment::adopt(vec![2u64; 3])];
            let value = decode_with::<T>(bytes, &mut attachments.into_iter())?;
            encode(&value, &mut out).map(|()| out)
        };
        if let Ok(first) = rewrite(bytes) {
            // Writing the `Some` that was left out may pass the limit on depth.
            let deep = |fault: String| fault.contains("levels deep");
            assert!(rewrite(&first).map_or_else(deep, |second| second == first));
        }
    }
    let _ = decode::<IgnoredAny>(bytes);
    check::<Shape>(bytes);
    check::<Buffered>(bytes);
    check::<Vec<f32>>(bytes);
    check::<Vec<Option<(i128, String)>>>(bytes);
    check::<ndarray::ArrayD<u8>>(bytes);
}

/// Room for the longest terms.
type Words = [u64; 128];

/// Any posts can be read and merged.
fn any_terms(bytes: &[u8]) {
    let mut terms = Terms::new();
    for (index, post) in bytes.chunks(size_of::<Words>() / 16).enumerate() {
        let mut words: Words = [0; _];
        bytemuck::bytes_of_mut(&mut words)[..post.len()].copy_from_slice(post);
        let post = Post(words.as_mut_ptr().cast());
        // SAFETY: the post is as long as any terms.
        unsafe { if index == 0 { terms.read(post) } else { terms.merge(post) } };
        assert!(terms.words() <= words.len());
    }
}

/// In whatever blocks the ranks' terms are merged, they are sound just if no two ranks differ.
fn agreement(mut bytes: &[u8]) {
    let Some([ragged, block]) = take::<[u8; 2]>(&mut bytes) else { return };
    let ragged = Some(usize::from(ragged % 4)).filter(|&axis| axis < 3);
    let rank = || {
        let [root, element, ndim, extents @ ..] = take::<[u8; 6]>(&mut bytes)?;
        let element = [(Kind::Float, 4), (Kind::Float, 8), (Kind::Signed, 4)]
            .get(usize::from(element % 4))
            .map(|&(kind, size)| ElementType { kind, size });
        let ndim = Some(usize::from(ndim % 5)).filter(|&ndim| ndim <= 3);
        let mut terms = Terms { ragged, ..Terms::new() };
        (terms.head.root, terms.form) = (root.into(), Form::new(element, ndim, flag::SOUND));
        terms.extents[..3].copy_from_slice(&extents.map(|n| [0, 1, 2, OPEN][usize::from(n % 4)]));
        Some(terms)
    };
    let ranks = Vec::from_iter(std::iter::from_fn(rank));
    let differ = |a: &Terms, b: &Terms| {
        let mut extents = a.shape().iter().zip(b.shape()).enumerate();
        a.head.root != b.head.root
            || a.form.element().zip(b.form.element()).is_some_and(|(a, b)| a != b)
            || a.form.ndim().zip(b.form.ndim()).is_some_and(|(a, b)| a != b)
            || extents.any(|(axis, (&a, &b))| a != b && a.max(b) != OPEN && Some(axis) != ragged)
    };
    let merge = |mut terms: Terms, other: Terms| {
        let mut words: Words = [0; _];
        let post = Post(words.as_mut_ptr().cast());
        // SAFETY: the post is as long as any terms.
        unsafe {
            other.write(post);
            terms.merge(post);
        }
        terms
    };
    let blocks = ranks.chunks(usize::from(block % 4) + 1);
    let blocks = blocks.filter_map(|block| block.iter().cloned().reduce(merge));
    if let Some(all) = blocks.reduce(merge) {
        assert_eq!(all.has(flag::SOUND), !ranks.iter().any(|a| ranks.iter().any(|b| differ(a, b))));
    }
}

/// An envelope that opens has its data inside its record, and no more of it than it says.
fn envelope(bytes: &[u8]) {
    thread_local! {
        static QUEUE: RefCell<(Outbox, Link)> = {
            let link = Link::threads(1).expect("there is memory").remove(0);
            // SAFETY: it is the link's only one.
            RefCell::new((unsafe { Outbox::open(&link, 0) }.expect("there is memory"), link))
        };
    }
    let Some((label, body)) = bytes.split_at_checked(LABEL_BYTES) else { return };
    let record = QUEUE.with_borrow_mut(|(outbox, link)| {
        outbox.reserve(link, &Trays::default(), body.len(), false)
    });
    let record = record.ok().flatten().expect("the queue is empty");
    // SAFETY: the record has room for both, and is never sent.
    let opened = unsafe {
        record.label.copy_from(label.as_ptr(), LABEL_BYTES);
        record.body.copy_from(body.as_ptr(), body.len());
        envelope::Envelope::open(0, record)
    };
    let Some((envelope, (data, length))) = opened else { return };
    let within = |start: *mut u8, room: usize| {
        data.addr().checked_sub(start.addr()).is_some_and(|skipped| skipped + length <= room)
    };
    assert!(within(record.label, LABEL_BYTES) || within(record.body, record.length));
    assert!(length <= envelope.bytes() && !envelope.to_string().is_empty());
}

fn halo_terms(mut bytes: &[u8]) {
    let Some(axes) = take::<u8>(&mut bytes).map(|axes| usize::from(axes % 4)) else { return };
    let Some(terms) = halo::Terms::decode(bytes, axes) else { return };
    assert!(!terms.to_string().is_empty());
    if terms.element.kind.name().is_none() && terms.widths.len() == axes {
        assert_eq!(halo::Terms::decode(&terms.encode(), axes), Some(terms));
    }
}

/// Any words make a total that can be rounded, and whose own words give the same total.
fn exact_words(mut bytes: &[u8]) {
    let Some(start) = take::<u8>(&mut bytes).map(|start| usize::from(start) % LIMBS) else {
        return;
    };
    let words = std::iter::from_fn(|| take::<i64>(&mut bytes)).take(FLAG_WORDS + LIMBS - start);
    let words = Vec::from_iter(words);
    let Some(digits) = words.len().checked_sub(FLAG_WORDS) else { return };
    let results = |total: &Accumulator| {
        let results = [total.round(), total.round::<f32>().into(), total.sqrt(), total.divided(3)];
        results.map(f64::to_bits)
    };
    let [mut total, mut copy] = [Accumulator::new(), Accumulator::new()];
    total.set_window(start..start + digits, &words);
    let mut own = vec![0; FLAG_WORDS + total.span().len()];
    total.to_window(total.span(), &mut own);
    copy.set_window(total.span(), &own);
    assert_eq!(results(&copy), results(&total));
}
