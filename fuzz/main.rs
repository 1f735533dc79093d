//! Feeds libFuzzer's bytes to the parser that `RANKWISE_PARSER` names. With no name, it lists them.
//!
//! The libraries' own parsers are behind their `fuzz` modules. Those of programs are included here.

#![no_main]

#[path = "../crates/carrier/src/archive.rs"]
mod archive;
#[path = "../crates/carrier/src/elf.rs"]
mod elf;
#[expect(dead_code, reason = "it writes files too")]
#[path = "../crates/rankwise/examples/kmeans/npy.rs"]
mod npy;
#[path = "../crates/timing/src/size.rs"]
mod size;

use rankwise::{Mesh, Tiling};
use rankwise_transport::fuzz::{Target, take_run};
use std::fmt::{Debug, Display};
use std::str::FromStr;
use std::sync::LazyLock;

const TARGETS: &[Target] =
    &[("mesh-text", mesh), ("size-text", size), ("npy", npy), ("elf", elf), ("archive", archive)];

static CHOSEN: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    let all = [rankwise_transport::fuzz::TARGETS, rankwise::fuzz::TARGETS, TARGETS].concat();
    let Ok(wanted) = std::env::var("RANKWISE_PARSER") else {
        all.iter().for_each(|(name, _)| println!("{name}"));
        std::process::exit(0);
    };
    all.iter().find(|(name, _)| *name == wanted).expect("there is such a parser").1
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |bytes: &[u8]| CHOSEN(bytes));

/// What is read from text is displayed as text that reads the same.
fn reads_back<T: FromStr + Display + Debug + PartialEq>(bytes: &[u8]) {
    if let Ok(value) = String::from_utf8_lossy(bytes).parse::<T>() {
        assert_eq!(value.to_string().parse().ok(), Some(value));
    }
}

fn mesh(bytes: &[u8]) {
    reads_back::<Mesh>(bytes);
    reads_back::<Tiling>(bytes);
}

fn size(bytes: &[u8]) {
    reads_back::<size::Size>(bytes);
    let _ = size::Size::parse_piece(&String::from_utf8_lossy(bytes));
}

/// The input gives the element type, the shape and the data of a file that is otherwise sound.
fn npy(bytes: &[u8]) {
    let mut fields = bytes.splitn(3, |&byte| byte == b'\n');
    let [descr, shape, data] = std::array::from_fn(|_| fields.next().unwrap_or_default());
    let order: &[u8] = if data.len() % 2 == 0 { b"False" } else { b"True" };
    let header =
        [b"{'descr': '", descr, b"', 'fortran_order': ", order, b", 'shape': (", shape, b")}\n"];
    let header = header.concat();
    let file = [b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], &header, data];
    if let Ok(matrix) = npy::parse(&file.concat()[..]) {
        assert!((1..=data.len()).contains(&matrix.len()));
    }
}

fn elf(bytes: &[u8]) {
    let _ = elf::strip(&[b"\x7fELF\x02\x01", bytes].concat());
}

/// The input gives the name and the body of each member, or else the whole archive.
fn archive(bytes: &[u8]) {
    let (mut archive, mut rest) = (b"!<arch>\n".to_vec(), bytes);
    let _ = archive::slim(&[&archive, bytes].concat());
    while let Some((name, body)) = take_run(&mut rest).zip(take_run(&mut rest)) {
        let mut header = format!("{:48}{:<10}`\n", "", body.len()).into_bytes();
        header.iter_mut().zip(name).take(16).for_each(|(to, from)| *to = *from);
        archive.extend([&header, body].concat());
        archive.resize(archive.len().next_multiple_of(2), b'\n');
    }
    let _ = archive::slim(&archive);
}
