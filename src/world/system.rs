//! The few system calls that the standard library does not wrap.

use std::hash::{BuildHasher, RandomState};
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};

/// Missing from the `libc` crate; the same on x86-64, Arm and POWER.
const F_SETSIG: libc::c_int = 10;

pub fn user() -> u32 {
    // SAFETY: takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

pub fn session() -> i32 {
    // SAFETY: 0 names the calling process, for which it cannot fail.
    unsafe { libc::getsid(0) }
}

/// The standard hasher draws its keys from the operating system.
pub fn random() -> u64 {
    RandomState::new().hash_one(())
}

/// Equal on two processes only if they share a host: names alone repeat, as `localhost` does.
pub fn machine() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    format!("{} {boot}", gethostname::gethostname().to_string_lossy())
}

/// The process that made the other end of a Unix socket.
pub fn peer_pid(socket: RawFd) -> Option<i32> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: 0,
        gid: 0,
    };
    let mut length = size_of_val(&peer) as libc::socklen_t;
    let (level, name) = (libc::SOL_SOCKET, libc::SO_PEERCRED);
    // SAFETY: `length` is the size of `peer`; a descriptor that is no socket is only an error.
    let status =
        unsafe { libc::getsockopt(socket, level, name, (&raw mut peer).cast(), &mut length) };
    (status == 0).then_some(peer.pid)
}

/// Has the kernel send this process SIGCONT when the other end of an idle socket closes.
pub fn continue_on_close(socket: BorrowedFd) {
    let socket = socket.as_raw_fd();
    // SAFETY: the descriptor is open, and each command takes one integer.
    unsafe {
        libc::fcntl(socket, F_SETSIG, libc::SIGCONT);
        libc::fcntl(socket, libc::F_SETOWN, libc::getpid());
        libc::fcntl(socket, libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK);
    }
}

/// Writes out what C libraries, NCCL's log among them, have buffered.
pub fn flush_c_streams() {
    // SAFETY: a null stream means every open one.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// Skips the exit handlers: CUDA's and MPI's can hang or crash while other threads still run.
pub fn exit_at_once(code: u8) -> ! {
    // SAFETY: ends the process without touching any of its state.
    unsafe { libc::_exit(code.into()) }
}
