//! Everything that will be measured, worked out before anything runs.

mod request;
mod series;
mod sweep;

pub use self::request::check_request;
pub use self::series::Series;
pub use self::sweep::Sweep;
use crate::backend::Backend;
use crate::collectives::{Collective, Shape};
use crate::fail;
use crate::failure::Result;
use crate::job::Job;
use crate::kernels::VECTOR;

/// Bytes on each side of a message that no operation may touch.
pub const GUARD: usize = 4096;

const WIDEST_ELEMENT: usize = 8;

pub struct Plan {
    /// In the order they run: by collective, type, operator and root.
    pub series: Vec<Series>,
    pub sweep: Sweep,
    /// The room for messages in each buffer.
    pub capacity: usize,
    /// The new `-e`, if memory forced one.
    pub reduced_to: Option<usize>,
    /// What is left out or goes unchecked, and why.
    pub notes: Vec<String>,
    matrix_size: Option<usize>,
    unalign: usize,
    /// For lining ranks up, which needs a vector for each.
    least_capacity: usize,
}

impl Plan {
    /// Every process calls this, after [`check_request`], and all get the same plan.
    pub fn new(
        job: &Job,
        collectives: &[&'static Collective],
        backend: &dyn Backend,
    ) -> Result<Self> {
        let (options, room) = (&job.options, job.terms.largest_message);
        let most_ranks = job.terms.group_sizes.last().copied().unwrap_or(1);
        let matrix_size = matrix_size(job, most_ranks)?;
        let (series, notes) = series::expand(job, collectives, backend)?;
        let follows_sweep = request::follows_sweep(options, collectives);
        // A matrix sets its own size, but -e still gives the timed loop room to move through.
        let top = if follows_sweep {
            options.maxbytes
        } else {
            options.maxbytes.min(room)
        };
        Ok(Self {
            sweep: if follows_sweep {
                Sweep::new(options, room)?
            } else {
                Sweep::Listed(Vec::new())
            },
            capacity: top.min(room).max(matrix_size.unwrap_or(0)),
            reduced_to: (top > room && !options.top_is_flexible).then_some(room),
            series,
            notes,
            matrix_size,
            unalign: options.unalign,
            least_capacity: most_ranks * VECTOR,
        })
    }

    /// The length of each of a rank's two buffers.
    pub fn buffer_bytes(&self) -> usize {
        let used = self.origin(WIDEST_ELEMENT) + self.capacity.max(self.least_capacity) + GUARD;
        used.next_multiple_of(GUARD)
    }

    /// Where in a buffer messages of `width`-byte elements start.
    pub fn origin(&self, width: usize) -> usize {
        GUARD + self.unalign * width
    }

    /// The requested sizes of one cycle of `series`.
    pub fn sizes(&self, series: &Series) -> Vec<usize> {
        self.fixed_size(series)
            .unwrap_or_else(|| self.sweep.sizes(series.data_type.width()))
    }

    pub fn warm_up_sizes(&self, series: &Series) -> Vec<usize> {
        self.fixed_size(series)
            .unwrap_or_else(|| self.sweep.doubling().sizes(series.data_type.width()))
    }

    fn fixed_size(&self, series: &Series) -> Option<Vec<usize>> {
        let size = self
            .matrix_size
            .filter(|_| series.collective.shape == Shape::Uneven);
        size.map(|size| vec![size])
    }

    /// The rows of the table, if the run has a fixed length.
    pub fn rows(&self, job: &Job) -> Option<u64> {
        let count = |series| match self.fixed_size(series) {
            Some(_) => 1,
            None => self.sweep.count(series.data_type.width()) as u64,
        };
        let per_cycle: u64 = self.series.iter().map(count).sum();
        let cycles = job.options.run_cycles as u64;
        (cycles > 0 && job.options.duration.is_none()).then(|| per_cycle.saturating_mul(cycles))
    }

    /// The most peers that any rank talks to, where every collective knows.
    pub fn peers(&self) -> Option<usize> {
        let mut peers = self.series.iter().map(|series| series.collective.peers);
        peers.try_fold(0, |most, peers| Some(most.max(peers?)))
    }
}

/// The most that any rank sends or receives under a traffic matrix.
fn matrix_size(job: &Job, ranks: usize) -> Result<Option<usize>> {
    let traffic = &job.options.environment.traffic;
    let Some(matrix) = traffic.matrix() else {
        return Ok(None);
    };
    let (size, room) = (traffic.busiest(ranks, 0), job.terms.largest_message);
    if size > room {
        fail!(
            Unsupported,
            "{} give one rank {size} bytes, and there is memory for {room}\nfix: lower NCCL_TESTS_ALLTOALLV_MATRIX_SCALE",
            matrix.origin
        );
    }
    Ok(Some(size))
}
