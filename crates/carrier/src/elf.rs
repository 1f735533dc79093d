//! Empties the sections of an object file that hold debugging information and LLVM's bitcode. They
//! are most of an archive's size, and of the time that it takes to link.

const UNWANTED: [&[u8]; 4] = [b".debug_", b".rela.debug_", b".llvmbc", b".llvmcmd"];

/// ELF, of 64 bits, little-endian.
const MAGIC: &[u8] = b"\x7fELF\x02\x01";
/// The size of the file's header, and of a section's.
const HEADER: usize = 64;
/// Fields of the file's header, as an offset and a size: `e_shoff`, `e_shnum` and `e_shstrndx`.
const TABLE: (usize, usize) = (40, 8);
const COUNT: (usize, usize) = (60, 2);
const NAMES: (usize, usize) = (62, 2);
/// Fields of a section's header: `sh_name`, `sh_type`, `sh_offset` and `sh_size`.
const NAME: (usize, usize) = (0, 4);
const TYPE: (usize, usize) = (4, 4);
const OFFSET: (usize, usize) = (24, 8);
const SIZE: (usize, usize) = (32, 8);
/// `SHT_NOBITS`: the section takes no room in the file.
const NO_BITS: usize = 8;

fn read(header: &[u8], (at, size): (usize, usize)) -> Option<usize> {
    let mut word = [0; 8];
    word[..size].copy_from_slice(header.get(at..at + size)?);
    u64::from_le_bytes(word).try_into().ok()
}

fn write(header: &mut [u8], (at, size): (usize, usize), value: usize) {
    header[at..at + size].copy_from_slice(&(value as u64).to_le_bytes()[..size]);
}

/// Every section keeps its number, so no symbol changes. `None` for another kind of file.
pub fn strip(object: &[u8]) -> Option<Vec<u8>> {
    let mut stripped = object.get(..HEADER).filter(|header| header.starts_with(MAGIC))?.to_vec();
    let mut table =
        object.get(read(object, TABLE)?..)?.get(..HEADER * read(object, COUNT)?)?.to_vec();
    let names = object.get(read(table.get(HEADER * read(object, NAMES)?..)?, OFFSET)?..)?;
    for section in table.chunks_mut(HEADER).skip(1) {
        let name = names.get(read(section, NAME)?..)?;
        if UNWANTED.iter().any(|prefix| name.starts_with(prefix)) {
            write(section, SIZE, 0);
        }
        let size = if read(section, TYPE)? == NO_BITS { 0 } else { read(section, SIZE)? };
        let body = object.get(read(section, OFFSET)?..)?.get(..size)?;
        write(section, OFFSET, stripped.len());
        stripped.extend_from_slice(body);
        stripped.resize(stripped.len().next_multiple_of(8), 0);
    }
    let end = stripped.len();
    write(&mut stripped, TABLE, end);
    stripped.extend_from_slice(&table);
    Some(stripped)
}
