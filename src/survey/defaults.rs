//! What `run` assumes where the `*_perf` binaries would follow nccl-tests.

use crate::backend;
use crate::cuda::driver;
use crate::failure::Result;
use crate::options::{Arguments, BackendChoice, MemoryKind, Options};
use crate::world::World;

const SMALLEST: usize = 8;
const LARGEST_ON_GPU: usize = 8 << 30;
const LARGEST_ON_HOST: usize = 64 << 20;

pub fn for_sweep(mut options: Options, given: &Arguments) -> Options {
    options.iters = given.iters;
    if options.sizes.is_empty() {
        options.minbytes = given
            .minbytes
            .unwrap_or(SMALLEST.min(given.maxbytes.unwrap_or(SMALLEST)));
        options.maxbytes = given
            .maxbytes
            .unwrap_or(LARGEST_ON_GPU.max(options.minbytes));
        options.top_is_flexible = given.maxbytes.is_none();
        options.stepfactor =
            given
                .stepfactor
                .unwrap_or(if given.stepbytes.is_some() { 1 } else { 2 });
    }
    options
}

/// The defaults that depend on the back end and on who else is on the node.
pub fn for_machine(mut options: Options, given: &Arguments, world: &World) -> Result<Options> {
    let backend = backend::resolve(options.backend, world);
    if options.top_is_flexible
        && backend != BackendChoice::Nccl
        && options.memory_kind != Some(MemoryKind::Device)
    {
        options.maxbytes = LARGEST_ON_HOST.max(options.minbytes);
    }
    if given.ngpus.is_none() {
        let ranks = match backend {
            BackendChoice::Nccl if world.local_processes() == 1 => {
                // If the driver is at fault, opening the back end will say so in full.
                let visible = driver::start().unwrap_or(0);
                visible.saturating_sub(options.environment.first_device.unwrap_or(0))
            }
            // The fewest that move any data.
            BackendChoice::Cpu if world.processes() == 1 => 2,
            _ => 1,
        };
        options.ngpus = (ranks / options.nthreads).max(1);
        world.set_ranks_per_thread(options.ngpus);
    }
    Ok(options)
}
