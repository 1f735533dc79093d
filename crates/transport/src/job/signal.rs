//! How the launcher and the ranks speak of a signal.

/// As "signal 9 (SIGKILL)", or "signal 40" for one that has no name.
pub fn signal_name(signal: i32) -> String {
    macro_rules! named {
        ($($name:ident)*) => {
            match signal {
                $(libc::$name => format!("signal {signal} ({})", stringify!($name)),)*
                _ => format!("signal {signal}"),
            }
        };
    }
    // These are the signals that can end a process.
    named!(
        SIGHUP SIGINT SIGQUIT SIGILL SIGTRAP SIGABRT SIGBUS SIGFPE SIGKILL SIGUSR1 SIGSEGV SIGUSR2
        SIGPIPE SIGALRM SIGTERM SIGXCPU SIGXFSZ SIGVTALRM SIGPROF SIGIO SIGPWR SIGSYS
    )
}
