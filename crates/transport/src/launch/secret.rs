//! The user's secret, and the one that each job derives from it.

use super::LaunchError;
use super::variables::Variables;
use crate::wire::tcp::Secret;
use hmac::{Hmac, Mac};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const VARIABLE: &str = "RANKWISE_SECRET";
const FILE_VARIABLE: &str = "RANKWISE_SECRET_FILE";
/// In the home directory.
const DEFAULT_FILE: &str = ".rankwise-secret";
/// Whoever sees a proof can try guesses against it at leisure, so a word is not enough.
const SHORTEST_BYTES: usize = 16;
const LONGEST_FILE_BYTES: u64 = 64 << 10;

pub(super) fn digest(text: impl AsRef<[u8]>) -> [u8; 32] {
    Sha256::digest(text).into()
}

pub(super) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

pub(super) fn draw() -> io::Result<Secret> {
    let mut bytes = Secret::default();
    getrandom::fill(&mut bytes)?;
    Ok(bytes)
}

/// `drawn` is new for each job, and may have crossed the network in the clear.
pub(super) fn of_job(root: &Secret, drawn: &[u8]) -> Secret {
    keyed(root)
        .chain_update(b"rankwise job secret")
        .chain_update(drawn)
        .finalize()
        .into_bytes()
        .into()
}

fn keyed(secret: &Secret) -> Hmac<Sha256> {
    Hmac::new_from_slice(secret).expect("HMAC takes a key of any length")
}

fn seal_of(secret: &Secret, rank: usize, card: &[u8]) -> Hmac<Sha256> {
    let owner = (rank as u64).to_le_bytes();
    keyed(secret).chain_update(b"rankwise card").chain_update(owner).chain_update(card)
}

/// `card`, with the proof that it comes from `rank` of this job.
pub(crate) fn seal(secret: &Secret, rank: usize, card: &[u8]) -> Vec<u8> {
    [card, &seal_of(secret, rank, card).finalize().into_bytes()].concat()
}

/// The inverse of [`seal`]. `None` if the proof is false.
pub(crate) fn unseal(secret: &Secret, rank: usize, sealed: &[u8]) -> Option<Vec<u8>> {
    let (card, proof) = sealed.split_last_chunk::<32>()?;
    seal_of(secret, rank, card).verify_slice(proof).ok().map(|()| card.to_vec())
}

pub(super) fn of_user(variables: &Variables) -> Result<Secret, LaunchError> {
    if let Some(text) = variables.get(VARIABLE) {
        return from_text(text.as_bytes(), VARIABLE);
    }
    let named = variables.get(FILE_VARIABLE).map(|path| match path.strip_prefix("~/") {
        // No shell has expanded it if it comes from a manifest or from between quotes.
        Some(rest) => std::env::home_dir().unwrap_or_default().join(rest),
        None => PathBuf::from(path),
    });
    let default = || Some(std::env::home_dir()?.join(DEFAULT_FILE)).filter(|path| path.exists());
    let Some(path) = named.or_else(default) else {
        return Err(LaunchError(format!(
            "ranks that meet over TCP must prove a secret, and there is none; make one that every \
             host sees with `(umask 077; head -c 32 /dev/urandom | base64 > ~/{DEFAULT_FILE})`, \
             name another file in {FILE_VARIABLE}, or put it in {VARIABLE}"
        )));
    };
    let source = match variables.has(FILE_VARIABLE) {
        true => format!("{} ({FILE_VARIABLE})", path.display()),
        false => path.display().to_string(),
    };
    let bytes = read_private(&path)
        .map_err(|cause| LaunchError(format!("cannot use the secret in {source}: {cause}")))?;
    from_text(bytes.trim_ascii(), &source)
}

fn from_text(text: &[u8], source: &str) -> Result<Secret, LaunchError> {
    if text.len() < SHORTEST_BYTES {
        return Err(LaunchError(format!(
            "the secret in {source} is too short: it needs {SHORTEST_BYTES} characters or more, \
             such as `head -c 32 /dev/urandom | base64` gives"
        )));
    }
    Ok(digest(text))
}

fn read_private(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a named pipe would block.
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let file = File::open(path)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        let metadata = file.metadata()?;
        // SAFETY: `geteuid` has no preconditions.
        if ![0, unsafe { libc::geteuid() }].contains(&metadata.uid()) {
            return Err(io::Error::other("it belongs to another user"));
        }
        if metadata.mode() & 0o077 != 0 {
            let text = format!("it is open to other users; run `chmod 600 {}`", path.display());
            return Err(io::Error::other(text));
        }
    }
    let mut bytes = Vec::new();
    file.take(LONGEST_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}
