//! Any bytes from rank 0 to a guest, and from a guest to rank 0.

use super::frame::Hello;
use super::guest::Guest;
use crate::launch::fuzz::{gather, second_of_three};
use std::io::Write;
use std::os::unix::net::UnixStream;

pub fn frames(bytes: &[u8]) {
    let launch = second_of_three();
    if let Ok(Hello { rank, size }) = Hello::decode(bytes, launch.size) {
        assert!((1..size).contains(&rank) && size == launch.size);
    }
    let (near, mut hub) = UnixStream::pair().expect("there are descriptors");
    hub.write_all(bytes).expect("it fits a socket's buffer");
    hub.shutdown(std::net::Shutdown::Write).expect("it is connected");
    if let Ok((mut guest, _)) = Guest::enter(&launch, Box::new(near)) {
        gather(&mut guest);
    }
}
