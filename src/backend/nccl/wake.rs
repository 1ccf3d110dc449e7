//! Spares a run the up to half a second that NCCL takes to notice its own end.
//!
//! Each communicator has a thread that polls a local socket for 500 ms at a time, and
//! `ncclCommDestroy` waits for it. Once woken, that thread looks for the order to stop before it
//! reads anything, so an empty datagram after `ncclCommFinalize` ends it at once.

use std::os::fd::{BorrowedFd, RawFd};

use socket2::{Domain, SockAddr, SockRef, Socket, Type};

use super::api::Api;

/// An abstract name: the path that NCCL formats, with its first byte zeroed.
const NAME: &[u8] = b"tmp/nccl-socket-";

/// Releases from here on have not been seen to behave so, and are waited for.
const FIRST_UNKNOWN_MINOR: u32 = 33;

/// Every communicator of this process must have been finalised. Failing only costs the wait.
pub fn service_threads(api: &Api) {
    if api.has(FIRST_UNKNOWN_MINOR) {
        return;
    }
    let Ok(sender) = Socket::new(Domain::UNIX, Type::DGRAM.nonblocking(), None) else {
        return;
    };
    let entries = std::fs::read_dir("/proc/self/fd")
        .into_iter()
        .flatten()
        .flatten();
    let descriptors = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    for address in descriptors.filter_map(nccl_address) {
        let _ = sender.send_to(&[], &address);
    }
}

fn nccl_address(descriptor: RawFd) -> Option<SockAddr> {
    // SAFETY: it is only asked its name; if NCCL has just closed it, that is a plain error.
    let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
    let address = SockRef::from(&descriptor).local_addr().ok()?;
    address
        .as_abstract_namespace()?
        .starts_with(NAME)
        .then_some(address)
}
