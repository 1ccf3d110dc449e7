//! Which GPUs a process takes, and whether they have room.

use super::Device;
use crate::cuda::Gpu;
use crate::fail;
use crate::failure::Result;
use crate::options::Options;
use crate::world::World;

/// One device for each of this process's ranks, out of `visible`.
pub fn select(options: &Options, world: &World, visible: usize) -> Result<Vec<Device>> {
    ordinals(options, world, visible)?
        .into_iter()
        .map(Gpu::describe)
        .collect()
}

/// As [`select`], without asking the driver.
pub fn ordinals(options: &Options, world: &World, visible: usize) -> Result<Vec<usize>> {
    let wanted = options.local_ranks();
    let first = match options.environment.first_device {
        Some(named) => named,
        // Each task may see only its own GPUs. If they are the same ones, the job finds out.
        None if visible == wanted => 0,
        None => world.local_process() * wanted,
    };
    if visible == 0 || (first + wanted > visible && !options.share_gpus) {
        let shortage = shortage(options, world.host(), world.local_processes(), visible);
        fail!(Unsupported, "{shortage}");
    }
    Ok((first..first + wanted).map(|slot| slot % visible).collect())
}

/// The arithmetic behind too few GPUs, and commands that would work.
pub fn shortage(options: &Options, host: &str, processes: usize, found: usize) -> String {
    let (threads, gpus, each) = (options.nthreads, options.ngpus, options.local_ranks());
    let (requested, sum) = match options.environment.first_device {
        Some(first) if first + each > found => (
            first + each,
            format!("NCCL_TESTS_DEVICE={first} + {threads} thread(s) (-t) x {gpus} GPU(s) (-g)"),
        ),
        _ => (
            processes * each,
            format!("{processes} process(es) x {threads} thread(s) (-t) x {gpus} GPU(s) (-g)"),
        ),
    };
    let fitting = found / processes;
    let use_what_there_is = if options.environment.first_device.is_some() {
        "unset NCCL_TESTS_DEVICE, or give each process its own".to_owned()
    } else if fitting == 0 {
        format!(
            "start at most {found} process(es) on this host, with: {}",
            options.command_with_ranks(1)
        )
    } else {
        options.command_with_ranks(fitting)
    };
    format!(
        "Invalid number of GPUs: {requested} requested but only {found} were found.\n\
         on {host}: {sum} = {requested}\n\
         to use the GPUs there are: {use_what_there_is}\n\
         to let ranks share a GPU, which measures no interconnect: {} --share-gpus",
        options.command()
    )
}

/// Fails before any allocation if `ranks` ranks' buffers cannot fit on the GPU as it is now.
pub fn ensure_room(
    gpu: &Gpu,
    device: &Device,
    host: &str,
    ranks: usize,
    buffer_bytes: usize,
) -> Result<()> {
    let (free, needed) = (gpu.free_bytes()?, 2 * ranks * buffer_bytes);
    if free < needed {
        fail!(
            Cuda,
            "GPU {} [{}] on {host} has {} MiB free, and the buffers need {} MiB\n\
             fix: end the programs that hold its memory (nvidia-smi lists them), or lower -e",
            device.ordinal,
            device.bus_id,
            free >> 20,
            needed.div_ceil(1 << 20)
        );
    }
    Ok(())
}
