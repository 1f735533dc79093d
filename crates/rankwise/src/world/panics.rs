//! Remembers the text of panics, so that peers can be told why a rank failed.

use rankwise_transport::Host;
use std::cell::RefCell;
use std::panic;
use std::sync::{Arc, Mutex, Once, OnceLock, PoisonError};

thread_local! {
    static ON_THIS_THREAD: RefCell<Option<String>> = const { RefCell::new(None) };
}
/// For a panic that a thread pool has carried over from another thread.
static ANYWHERE: Mutex<Option<String>> = Mutex::new(None);
/// Told at once, since a panic may abort the process with no unwinding.
static JOB: OnceLock<Arc<Host>> = OnceLock::new();

/// Adds a panic hook, which goes on to the one that was there.
pub(super) fn remember_panics(job: Option<&Arc<Host>>) {
    static HOOK: Once = Once::new();
    if let Some(host) = job {
        let _ = JOB.set(Arc::clone(host));
    }
    if std::thread::panicking() {
        return;
    }
    HOOK.call_once(|| {
        let previous = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            let text = describe_panic(info);
            JOB.get().inspect(|host| host.note_panic(&text));
            let _ = ON_THIS_THREAD.try_with(|last| last.replace(Some(text.clone())));
            *ANYWHERE.lock().unwrap_or_else(PoisonError::into_inner) = Some(text);
            previous(info);
        }));
    });
}

/// As "panicked at src/main.rs:3: boom".
pub(crate) fn describe_panic(info: &panic::PanicHookInfo) -> String {
    let place = info.location().map(|at| format!(" at {}:{}", at.file(), at.line()));
    let message = info.payload_as_str().unwrap_or("(no message)");
    format!("panicked{}: {message}", place.unwrap_or_default())
}

/// The panic that this thread is unwinding from, as "panicked at src/main.rs:3: boom".
pub(crate) fn last_panic() -> String {
    let own = ON_THIS_THREAD.try_with(|last| last.borrow().clone()).ok().flatten();
    own.or_else(|| ANYWHERE.lock().unwrap_or_else(PoisonError::into_inner).clone())
        .unwrap_or_else(|| "panicked".into())
}

/// The same for a panic that has been caught. The payload is right even if the hook was replaced.
pub(super) fn caught_panic(payload: &(dyn std::any::Any + Send)) -> String {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    match (text.or(payload.downcast_ref::<&str>().copied()), last_panic()) {
        (Some(message), hooked) if !hooked.ends_with(message) => format!("panicked: {message}"),
        (_, hooked) => hooked,
    }
}

impl super::World {
    /// Unwinds as though from a panic, which [`last_panic`] gives as `how`.
    pub(crate) fn unwind(how: String) -> ! {
        ON_THIS_THREAD.set(Some(how.clone()));
        panic::resume_unwind(Box::new(how))
    }
}
