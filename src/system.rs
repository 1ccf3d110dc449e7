//! Small services of the operating system that `std` lacks.

use std::fs::File;
use std::io;
use std::os::fd::FromRawFd;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// A file in memory with no name, which ends with its last user.
pub fn anonymous_file() -> io::Result<File> {
    // SAFETY: the name is a C string.
    let descriptor = unsafe { libc::memfd_create(c"nccl-perf".as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok(unsafe { File::from_raw_fd(descriptor) })
}

/// Sets or removes a variable that NCCL or the driver offers no other way to set.
pub fn set_variable(name: &str, value: Option<&std::ffi::OsStr>) {
    // SAFETY: callers do this at start-up or between operations, when the libraries' own threads
    // are idle; our threads read the environment only under std's lock.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}

/// As [`set_variable`], but the user's own setting stands.
pub fn default_variable(name: &str, value: &str) {
    if std::env::var_os(name).is_none() {
        set_variable(name, Some(value.as_ref()));
    }
}

/// Makes C libraries' output appear line by line, in order with ours, even through a pipe.
pub fn line_buffer_c_stdout() {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: libc sets `stdout` up before `main`, and allocates the buffer itself.
    unsafe { libc::setvbuf(stdout, std::ptr::null_mut(), libc::_IOLBF, 0) };
}

/// No lock of ours guards anything that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
