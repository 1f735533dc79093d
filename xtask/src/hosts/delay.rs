//! A cable with a delay, which needs no `netem`: two TAP devices, and a thread between them.

use std::collections::VecDeque;
use std::ffi::c_char;
use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::AsRawFd;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// More than any Ethernet frame of the usual size.
const FRAME_BYTES: usize = 2048;

/// Makes a device in this thread's network namespace. Its frames pass through the file.
pub fn plug(name: &str) -> Result<File> {
    let file = File::options().read(true).write(true).open("/dev/net/tun");
    let file = file.context("a link with a delay needs /dev/net/tun")?;
    // SAFETY: it holds only numbers and pointers.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    request.ifr_name.iter_mut().zip(name.bytes()).for_each(|(to, byte)| *to = byte as c_char);
    request.ifr_ifru.ifru_flags = (libc::IFF_TAP | libc::IFF_NO_PI) as i16;
    // SAFETY: the request is of the type that this operation takes.
    if unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, &raw mut request) } != 0 {
        return Err(io::Error::last_os_error()).context("cannot make a TAP device");
    }
    Ok(file)
}

/// Carries frames until it is dropped.
pub struct Cable {
    _alive: PipeWriter,
}

impl Cable {
    /// Frames from the host are delayed, and those from the switch are not.
    pub fn new(host: File, switch: File, delay: Duration) -> Result<Self> {
        let (dropped, _alive) = io::pipe()?;
        thread::spawn(move || carry(&host, &switch, delay, &dropped).expect("the cable is whole"));
        Ok(Self { _alive })
    }
}

fn carry(mut host: &File, mut switch: &File, delay: Duration, dropped: &PipeReader) -> Result<()> {
    // A frame that is due must not wait behind ranks that spin. On Linux this is for one thread.
    rustix::process::setpriority_process(None, -20)?;
    let (mut flying, mut frame) = (VecDeque::<(Instant, Vec<u8>)>::new(), [0; FRAME_BYTES]);
    loop {
        let wait = flying.front().map(|(due, _)| due.saturating_duration_since(Instant::now()));
        let mut ends = [
            PollFd::new(host, PollFlags::IN),
            PollFd::new(switch, PollFlags::IN),
            PollFd::new(dropped, PollFlags::IN),
        ];
        let wait = wait.map(Timespec::try_from).transpose()?;
        rustix::io::retry_on_intr(|| poll(&mut ends, wait.as_ref()))?;
        let [from_host, from_switch, ended] = ends.map(|end| end.revents());
        // A namespace that ends takes its device with it.
        if !ended.is_empty() || (from_host | from_switch).contains(PollFlags::ERR) {
            return Ok(());
        }
        if !from_host.is_empty() {
            let bytes = host.read(&mut frame)?;
            flying.push_back((Instant::now() + delay, frame[..bytes].to_vec()));
        }
        // A device that is not up refuses a frame, which is then lost as on any cable.
        if !from_switch.is_empty() {
            let bytes = switch.read(&mut frame)?;
            let _ = host.write(&frame[..bytes]);
        }
        while let Some((_, frame)) = flying.pop_front_if(|(due, _)| *due <= Instant::now()) {
            let _ = switch.write(&frame);
        }
    }
}
