//! Untimed coordination of the processes that make up one job.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::failure::{Failure, Result};
use crate::report::comment;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    /// Ignore any launcher.
    pub standalone: bool,
    /// `HOST:PORT` at which process 0 listens.
    pub rendezvous: Option<String>,
    /// Time allowed without progress until the first [`Phase`] past start-up; `None` is for ever.
    pub startup_timeout: Option<Duration>,
    /// Time allowed without progress from then on.
    pub timeout: Option<Duration>,
    /// Threads in each process, and ranks in each thread: for naming ranks in reports.
    pub threads: usize,
    pub ranks_per_thread: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Rendezvous,
    OpeningDevices,
    Connecting,
    WarmUp,
    Timing,
    Checking,
    Teardown,
}

/// One thread's sign of life, which the watchdog reads.
#[derive(Debug, Default)]
pub struct Pulse {}

impl Pulse {
    /// Every thread of every process enters the same phases in the same order.
    pub fn enter(&self, _phase: Phase, _size: Option<usize>) {}

    /// Progress within a phase; cheap enough for a timed loop.
    pub fn beat(&self) {}
}

type Hook = Box<dyn Fn(&Failure) + Send + Sync>;

pub struct World {
    host: String,
    pulse: Pulse,
    hooks: Mutex<Vec<Hook>>,
}

/// This machine's name, cut at the first dot.
pub fn host_name() -> String {
    let name = gethostname::gethostname().to_string_lossy().into_owned();
    name.split('.').next().unwrap_or_default().to_owned()
}

/// This process's index as a launcher gives it, or `None` outside any launcher.
pub fn launched_as() -> Option<usize> {
    None
}

impl World {
    pub fn join(_settings: &Settings) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            host: host_name(),
            pulse: Pulse::default(),
            hooks: Mutex::default(),
        }))
    }

    pub fn process(&self) -> usize {
        0
    }

    pub fn processes(&self) -> usize {
        1
    }

    /// This process's place among the job's processes on its host.
    pub fn local_process(&self) -> usize {
        0
    }

    pub fn local_processes(&self) -> usize {
        1
    }

    pub fn host(&self) -> &str {
        &self.host
    }

    /// Whether a launcher started this process and `--standalone` was not given.
    pub fn is_launched(&self) -> bool {
        false
    }

    pub fn pulse(&self, _thread: usize) -> &Pulse {
        &self.pulse
    }

    /// Merges every process's value in process order, lets process 0 `conclude` from the total,
    /// and returns the conclusion everywhere. No process returns before all have called.
    pub fn fold<T, R>(
        &self,
        mine: T,
        _merge: impl Fn(T, T) -> T,
        conclude: impl FnOnce(T) -> Result<R>,
    ) -> Result<R>
    where
        T: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned,
    {
        conclude(mine)
    }

    /// Gives process 0 every process's value, and each process its own of the answers.
    pub fn deal<T, R>(&self, mine: T, answer: impl FnOnce(Vec<T>) -> Result<Vec<R>>) -> Result<R>
    where
        T: Serialize + DeserializeOwned,
        R: Serialize + DeserializeOwned,
    {
        Ok(answer(vec![mine])?.remove(0))
    }

    /// A barrier fast enough for a timed loop, if the job has one (MPI's); else does nothing
    /// and returns false on every process. Called from thread 0 only.
    pub fn fast_barrier(&self) -> Result<bool> {
        Ok(true)
    }

    /// Runs `hook` if the job is aborted, from whichever thread notices.
    pub fn on_abort(&self, hook: impl Fn(&Failure) + Send + Sync + 'static) {
        if let Ok(mut hooks) = self.hooks.lock() {
            hooks.push(Box::new(hook));
        }
    }

    /// Ends every process of the job, showing the first cause once.
    pub fn abort(&self, failure: Failure) -> ! {
        for hook in self.hooks.lock().iter().flat_map(|hooks| hooks.iter()) {
            hook(&failure);
        }
        comment::announce(&self.host, &failure);
        std::process::exit(failure.kind.exit_code().into())
    }

    /// Leaves the job in good order. Called from thread 0, by every process.
    pub fn leave(&self) -> Result<()> {
        Ok(())
    }
}
