//! The launcher as the foreground job of a real terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::CommandExt;

use nix::errno::Errno;
use nix::fcntl::OFlag;
use nix::pty::{PtyMaster, grantpt, posix_openpt, ptsname_r, unlockpt};

use crate::harness::{Job, Setup, eventually, run, run_within};

struct Terminal {
    keyboard: PtyMaster,
    screen: Vec<u8>,
}

impl Terminal {
    fn start(setup: Setup) -> (Self, Job) {
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC | OFlag::O_NONBLOCK;
        let keyboard = posix_openpt(flags).unwrap();
        grantpt(&keyboard).and_then(|()| unlockpt(&keyboard)).unwrap();
        let path = ptsname_r(&keyboard).unwrap();
        let open = || {
            File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open(&path).unwrap()
        };
        let take_terminal = || {
            nix::unistd::setsid()?;
            // SAFETY: this request takes an integer and touches no memory.
            Errno::result(unsafe { libc::ioctl(0, libc::TIOCSCTTY, 0) })?;
            Ok(())
        };
        let setup = setup.with(|command| command.stdin(open()).stdout(open()).stderr(open()));
        // SAFETY: `take_terminal` makes system calls only.
        let job = setup.with(|command| unsafe { command.pre_exec(take_terminal) }).start();
        (Self { keyboard, screen: Vec::new() }, job)
    }

    fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Waits until the screen shows `text`, and gives all that it shows.
    #[track_caller]
    fn await_text(&mut self, text: &str) -> String {
        eventually(text, || {
            // This ends in an error when nothing more is there, but keeps what it read.
            let _ = self.keyboard.read_to_end(&mut self.screen);
            let screen = String::from_utf8_lossy(&self.screen).replace("\r\n", "\n");
            screen.contains(text).then_some(screen)
        })
    }
}

#[test]
fn a_prompt_shows_and_rank_0_reads_the_terminal() {
    let script = r#"[ -t 0 ] || exit 0; printf 'N = '; read n; echo "got $n"; cat; echo end"#;
    let (mut terminal, job) = Terminal::start(run("-n 3").script(script));
    terminal.await_text("[0] N = ");
    terminal.press("5\n");
    terminal.await_text("got 5\n");
    terminal.press("\x04");
    assert_eq!(terminal.await_text("end\n"), "[0] N = 5\ngot 5\n[0] end\n");
    job.finish().expect(0);
}

#[test]
fn input_that_no_rank_reads_is_left_for_the_shell() {
    let setup = run_within(r#""$@"; read line; echo "shell got $line""#, "-n 2");
    let (mut terminal, job) = Terminal::start(setup.script("await go"));
    terminal.press("ahead\n");
    terminal.await_text("ahead");
    job.touch("go");
    terminal.await_text("shell got ahead");
    job.finish().expect(0);
}

#[test]
fn ctrl_c_ends_the_job() {
    let (mut terminal, job) = Terminal::start(run("-n 1").script("echo ready; exec cat"));
    terminal.await_text("ready");
    terminal.press("\x03");
    terminal.await_text("rankwise: ended by SIGINT");
    job.finish().expect(130);
}

#[test]
fn ctrl_z_returns_to_the_shell_and_fg_resumes() {
    let setup = run_within(r#"set -m; "$@"; echo back; read _; fg >/dev/null"#, "-n 1");
    let (mut terminal, job) = Terminal::start(setup.script("echo ready; exec head -n 1"));
    terminal.await_text("ready");
    terminal.press("\x1a");
    terminal.await_text("back");
    job.await_stopped(2);
    terminal.press("\nanswer\n");
    terminal.await_text("[0] answer");
    job.finish().expect(0);
}

#[test]
fn closing_the_terminal_ends_the_job() {
    let (mut terminal, job) = Terminal::start(run("-n 1").script("echo ready; exec sleep 600"));
    terminal.await_text("ready");
    drop(terminal);
    job.finish().expect(129);
}
