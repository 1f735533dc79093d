//! A way for ranks to tell each other things that does not go through the library under test.

use crate::{own_job, wait_until};
use std::cell::Cell;
use std::fs;
use std::path::PathBuf;

/// Tells a rank's process which process runs its test.
pub(crate) const SUPERVISOR: &str = "RANKWISE_TEST_SUPERVISOR";

thread_local! {
    static BOARDS_SO_FAR: Cell<usize> = const { Cell::new(0) };
}

/// Named notes that every thread and process of a test can see. Make it outside the jobs' bodies.
pub struct Board(PathBuf);

impl Board {
    /// A board with no notes.
    #[expect(clippy::new_without_default, reason = "it makes a directory")]
    pub fn new() -> Self {
        let supervisor = std::env::var(SUPERVISOR).unwrap_or(std::process::id().to_string());
        let test = std::thread::current().name().unwrap_or_default().replace(':', "-");
        let index = BOARDS_SO_FAR.replace(BOARDS_SO_FAR.get() + 1);
        let path = std::env::temp_dir().join(format!("rankwise-{supervisor}-{test}-{index}"));
        if own_job().is_none() {
            // An aborted run may have had the same process id.
            let _ = fs::remove_dir_all(&path);
            fs::create_dir(&path).expect("a directory can be made");
        }
        Self(path)
    }

    /// Puts up a note. Only one rank may use each name.
    pub fn pin(&self, name: &str, text: impl ToString) {
        let draft = self.0.join(format!("{name}.draft"));
        fs::write(&draft, text.to_string()).expect("a note can be written");
        fs::rename(draft, self.0.join(name)).expect("a note can be renamed");
    }

    /// The note, if it is up.
    pub fn look(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.0.join(name)).ok()
    }

    /// Waits for the note.
    pub fn wait(&self, name: &str) -> String {
        wait_until(name, || self.0.join(name).exists());
        self.look(name).expect("a note stays up")
    }
}

impl Drop for Board {
    fn drop(&mut self) {
        if own_job().is_none() {
            let _ = fs::remove_dir_all(&self.0);
        }
    }
}
