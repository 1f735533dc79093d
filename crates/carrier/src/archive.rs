//! Rewrites an archive in GNU's format.

use crate::elf;
use std::collections::HashMap;

const MAGIC: &[u8] = b"!<arch>\n";
const HEADER: usize = 60;
/// Where a header has the member's name, and its size in decimal.
const NAME: std::ops::Range<usize> = 0..16;
const SIZE: std::ops::Range<usize> = 48..58;

struct Member<'a> {
    offset: usize,
    header: &'a [u8],
    body: &'a [u8],
}

fn field(header: &[u8], range: std::ops::Range<usize>) -> Option<&str> {
    Some(str::from_utf8(header.get(range)?).ok()?.trim_end())
}

fn members(archive: &[u8]) -> Option<Vec<Member<'_>>> {
    let (mut members, mut offset) =
        (Vec::new(), archive.starts_with(MAGIC).then_some(MAGIC.len())?);
    while let Some(header) = archive.get(offset..offset + HEADER) {
        let body = archive[offset + HEADER..].get(..field(header, SIZE)?.parse().ok()?)?;
        members.push(Member { offset, header, body });
        offset += HEADER + body.len().next_multiple_of(2);
    }
    Some(members)
}

fn append(archive: &mut Vec<u8>, header: &[u8], body: &[u8]) {
    let size = format!("{:<1$}", body.len(), SIZE.len());
    archive
        .extend_from_slice(&[&header[..SIZE.start], size.as_bytes(), &header[SIZE.end..]].concat());
    archive.extend_from_slice(body);
    archive.resize(archive.len().next_multiple_of(2), b'\n');
}

/// Rust's own `cbrt`, `fmod`, `__addtf3` and so on would displace those of libm and libgcc, and so
/// change the program's arithmetic. They are `compiler_builtins` and the members written in C.
fn is_wanted(member: &Member, long_names: &[u8]) -> Option<bool> {
    let mut name = field(member.header, NAME)?;
    if let Some(start) = name.strip_prefix('/') {
        name = str::from_utf8(long_names.get(start.parse().ok()?..)?).ok()?.lines().next()?;
    }
    Some(name.ends_with(".rcgu.o/") && !name.starts_with("compiler_builtins-"))
}

/// `None` unless it opens with an index and a list of long names, as rustc's do.
pub fn slim(archive: &[u8]) -> Option<Vec<u8>> {
    let members = members(archive)?;
    let [index, long_names, objects @ ..] = &members[..] else { return None };
    let (mut rest, mut places) = (Vec::new(), HashMap::new());
    append(&mut rest, long_names.header, long_names.body);
    for object in objects {
        if is_wanted(object, long_names.body)? {
            places.insert(object.offset, rest.len());
            append(
                &mut rest,
                object.header,
                elf::strip(object.body).as_deref().unwrap_or(object.body),
            );
        }
    }

    // The index is a count, the offset of each symbol's member, and the symbols.
    let (count, entries) = index.body.split_first_chunk()?;
    let (offsets, symbols) = entries.split_at_checked(4 * u32::from_be_bytes(*count) as usize)?;
    let place = |offset: &[u8; 4]| places.get(&(u32::from_be_bytes(*offset) as usize));
    let entries = offsets.as_chunks().0.iter().zip(symbols.split_inclusive(|&byte| byte == 0));
    let (places, symbols): (Vec<usize>, Vec<&[u8]>) =
        entries.filter_map(|(offset, symbol)| Some((*place(offset)?, symbol))).unzip();
    let symbols = symbols.concat();
    let start = MAGIC.len() + HEADER + (4 + 4 * places.len() + symbols.len()).next_multiple_of(2);
    let words = [places.len()].into_iter().chain(places.iter().map(|place| start + place));
    let words: Vec<_> = words.flat_map(|word| (word as u32).to_be_bytes()).collect();

    let mut slimmed = MAGIC.to_vec();
    append(&mut slimmed, index.header, &[words, symbols].concat());
    slimmed.extend_from_slice(&rest);
    Some(slimmed)
}
