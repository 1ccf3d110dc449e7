//! What moves the data. Each back end carries out the same closed set of steps.

mod cpu;
pub mod gpus;
#[cfg(feature = "mpi")]
mod mpi;
pub mod nccl;

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::collectives::{Collective, Operation};
use crate::cuda::{StreamSet, driver};
use crate::element::{DataType, Operator};
use crate::fail;
use crate::failure::{Kind, Result};
use crate::job::Job;
use crate::memory::Memory;
use crate::options::{BackendChoice, MemoryKind, Options};
use crate::plan::Plan;
use crate::world::World;

/// Where one rank's buffers live.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Device {
    pub ordinal: usize,
    pub bus_id: String,
    pub name: String,
    /// `None` for host memory.
    pub gpu_uuid: Option<[u8; 16]>,
    /// For the buffers of all the ranks on it.
    pub usable_bytes: usize,
}

#[derive(Clone, Debug, Default)]
pub struct Identity {
    pub backend: &'static str,
    pub nccl_version: Option<nccl::Version>,
    /// The name and version of the library under test.
    pub library: Option<String>,
    pub path: Option<PathBuf>,
    /// Where the back end offers a choice.
    pub memory_kind: Option<MemoryKind>,
}

/// What NCCL picked for one operation.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub algorithm: String,
    pub protocol: String,
    pub channels: usize,
}

/// Bytes of GPU memory taken by start-up, by our buffers, and by the sweep.
pub type MemoryUse = [i64; 3];

/// One process's side of a back end.
pub trait Backend: Send + Sync {
    fn identity(&self) -> Identity;

    /// One for each of this process's ranks.
    fn devices(&self) -> Vec<Device>;

    /// Why `collective` cannot run on this type and operator among `ranks` ranks.
    fn refusal(
        &self,
        _collective: &Collective,
        _data_type: DataType,
        _reduction: Option<Operator>,
        _ranks: usize,
    ) -> Option<String> {
        None
    }

    /// Whether an in-place operation leaves alone the input that is not also output.
    fn keeps_in_place_input(&self) -> bool {
        true
    }

    /// Joins this process's group and allocates the buffers. Gives one team for each thread.
    fn connect(&self, job: &Job, plan: &Plan) -> Result<Vec<Box<dyn Team>>>;

    /// Runs `enqueue`, and tells what the library chose for it, if it says.
    fn choice_during(&self, enqueue: &mut dyn FnMut() -> Result<()>) -> Result<Option<Choice>> {
        enqueue().map(|()| None)
    }

    /// The transports that this process has connected with so far, if the library says.
    fn transports(&self) -> Vec<String> {
        Vec::new()
    }

    fn memory_use(&self) -> Result<MemoryUse> {
        Ok([0; 3])
    }

    /// Called once every team of the job is idle and dropped.
    fn disconnect(&self) -> Result<()> {
        Ok(())
    }

    /// Called from any thread when the process is about to exit; may hang.
    fn abort(&self) {}
}

/// The ranks that one thread drives.
pub trait Team: Send {
    fn memory(&mut self, member: usize) -> &mut dyn Memory;

    /// Starts the operation once for each shift, which is added to all its places, as one group.
    /// Beats the thread's pulse first, so that a roll call tells ranks that wait in the library
    /// from one that never reached it.
    fn enqueue(&mut self, operation: &Operation, shifts: &[usize]) -> Result<()>;

    /// Waits for all that was started.
    fn wait(&mut self) -> Result<()>;

    /// `None` where `enqueue` itself does the work.
    fn streams(&mut self) -> Option<&mut StreamSet> {
        None
    }
}

/// `choice`, with `auto` decided.
pub fn resolve(choice: BackendChoice, world: &World) -> BackendChoice {
    match choice {
        BackendChoice::Auto if world.is_launched() || driver::machine_has_gpu() => {
            BackendChoice::Nccl
        }
        BackendChoice::Auto => BackendChoice::Cpu,
        named => named,
    }
}

/// Loads the back end's libraries and picks this process's devices.
pub fn open(options: &Options, world: &World) -> Result<Arc<dyn Backend>> {
    let choice = resolve(options.backend, world);
    if let (Some(option), false) = (options.needing_nccl(), choice == BackendChoice::Nccl) {
        fail!(
            Unsupported,
            "{option} needs the nccl back end, and this is the {choice} back end"
        );
    }
    match (choice, options.memory_kind) {
        (BackendChoice::Cpu, Some(MemoryKind::Device))
        | (BackendChoice::Nccl, Some(MemoryKind::Host)) => {
            fail!(
                Unsupported,
                "the {choice} back end cannot use that --memory-kind; only --backend mpi has both"
            )
        }
        (BackendChoice::Cpu, _) => Ok(Arc::new(cpu::Cpu::new(options))),
        #[cfg(feature = "mpi")]
        (BackendChoice::Mpi, _) => Ok(Arc::new(mpi::Mpi::open(options, world)?)),
        #[cfg(not(feature = "mpi"))]
        (BackendChoice::Mpi, _) => fail!(
            Unsupported,
            "this build has no mpi back end; build with: cargo build --release --features mpi"
        ),
        _ => Ok(Arc::new(nccl::Nccl::open(options, world)?)),
    }
}

/// Maps `items` on a thread each; the first runs on the caller's.
pub fn in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T>,
    work: impl Fn(T) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    let mut items = items.into_iter();
    let first = items.next();
    std::thread::scope(|scope| {
        let spawn = |item| {
            let thread = std::thread::Builder::new().spawn_scoped(scope, || work(item));
            thread.map_err(|error| {
                Kind::Unsupported.because(format!("cannot start a thread: {error}"))
            })
        };
        let others: Vec<_> = items.map(spawn).collect::<Result<_>>()?;
        let join = |other: std::thread::ScopedJoinHandle<Result<R>>| {
            other
                .join()
                .unwrap_or_else(|_| Err(Kind::Internal.because("a thread panicked")))
        };
        first
            .map(&work)
            .into_iter()
            .chain(others.into_iter().map(join))
            .collect()
    })
}
