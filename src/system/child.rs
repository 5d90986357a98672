//! Asking a driver in a child process. A process that has started CUDA can never fork a worker that
//! uses it, so discovery must not be what starts it.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// Starting CUDA takes seconds on a large node without the persistence daemon.
const LIMIT: Duration = Duration::from_secs(15);

/// What `ask` gives in a child. Errors call what it asks `driver`.
pub(crate) fn ask_in_child<T: Serialize + DeserializeOwned>(
    driver: &str,
    ask: impl FnOnce() -> Result<T, String>,
) -> Result<T, String> {
    let failed = |error: std::io::Error| match error.kind() {
        ErrorKind::WouldBlock | ErrorKind::TimedOut => {
            format!("{driver} did not answer in {} seconds", LIMIT.as_secs())
        }
        _ => format!("{driver} could not be asked in a child process: {error}"),
    };
    let (ours, mut theirs) = UnixStream::pair().map_err(failed)?;
    ours.set_read_timeout(Some(LIMIT)).map_err(failed)?;

    // SAFETY: the child touches only the driver, the allocator and its socket, and leaves without
    // running exit handlers. If it waits on a lock that it inherited, the time limit ends it.
    let child = unsafe { libc::fork() };
    if child < 0 {
        return Err(failed(std::io::Error::last_os_error()));
    }
    if child == 0 {
        let line = catch_unwind(AssertUnwindSafe(|| serde_json::to_string(&ask())));
        if let Ok(Ok(line)) = line {
            let _ = theirs.write_all((line + "\n").as_bytes());
        }
        // SAFETY: it has no preconditions.
        unsafe { libc::_exit(0) };
    }
    drop(theirs);

    let mut line = String::new();
    let read = BufReader::new(ours).read_line(&mut line);
    // SAFETY: both calls only name our child, which is still running if it has not answered.
    let reap = move || unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) };
    if read.is_ok() {
        reap();
    } else {
        // SAFETY: likewise.
        unsafe { libc::kill(child, libc::SIGKILL) };
        // A process that is stuck inside the driver may take any time to die.
        drop(std::thread::Builder::new().spawn(reap));
    }
    read.map_err(failed)?;
    serde_json::from_str(&line).unwrap_or_else(|_| Err(format!("{driver} crashed when asked")))
}
