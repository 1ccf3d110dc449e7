//! The job as this process's own threads see it: joining it, aborting it and leaving it.

use std::path::PathBuf;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::background::Background;
use super::channel::{Channel, Pmix};
use super::child_job::ChildPlace;
use super::launcher::{self, LaunchVariables, LauncherKind};
use super::mpi;
use super::process::Process;
use super::progress::{Heartbeat, Phase};
use crate::advice;
use crate::base::{Failure, Kind, Result, ResultFile, fail, lock};

/// A killed process keeps its sockets until the driver has released its GPU.
const WAIT_FOR_CAUSE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct WorldSettings {
    /// Ignore any launcher.
    pub standalone: bool,
    /// `HOST:PORT` at which process 0 listens.
    pub rendezvous: Option<String>,
    /// Process 0 moves earlier results of these names aside. If it never answers, the others do.
    pub result_files: Vec<PathBuf>,
    /// Overrides the environment, for a child that moves on to another job.
    pub place: ChildPlace,
    /// Time allowed without progress until the first [`Phase`] past start-up; `None` is for ever.
    pub startup_timeout: Option<Duration>,
    /// Time allowed without progress from then on.
    pub timeout: Option<Duration>,
    /// Threads in each process, and ranks in each thread: for naming ranks in reports.
    pub threads: usize,
    pub ranks_per_thread: usize,
}

/// The watchdog and the signal handlers last until this is dropped.
pub struct World {
    pub(super) process: Arc<Process>,
    pub(super) background: Background,
    is_launched: bool,
    pub(super) can_start_mpi: Result<()>,
    /// Open until MPI has ended, if MPI can start: it cannot once a session has closed.
    pub(super) channel: Mutex<Option<Channel>>,
}

impl World {
    /// Called on the main thread, which is thread 0. An `Err` is this process's own to show.
    pub fn join(settings: &WorldSettings) -> Result<Arc<Self>> {
        let variables = LaunchVariables::of_this_process().with(&settings.place.0);
        let mut launch = match settings.standalone {
            true => None,
            false => launcher::detect(&variables, launcher::ancestors)?,
        };
        let can_start_mpi = mpi::prepare(launch.as_ref(), &variables);
        Pmix::prepare_environment();
        let mut channel = None;
        if let Some(launch) = launch
            .as_mut()
            .filter(|it| it.launcher == LauncherKind::Pmix)
        {
            let pmix = Pmix::open().map_err(launcher::unknown_size)?;
            launch.set_processes(pmix.processes().map_err(launcher::unknown_size)?)?;
            channel = Some(Channel::Pmix(pmix));
        }
        let (index, processes) = launch.as_ref().map_or((0, 1), |l| (l.process, l.processes));
        let process = Arc::new(Process::new(index, processes, settings));
        let background = Background::start(&process)
            .or_else(|error| fail!(Internal, "cannot start the watchdog: {error}"))?;
        let world = Self {
            process,
            background,
            is_launched: launch.is_some(),
            can_start_mpi,
            channel: channel.into(),
        };
        match launch {
            Some(launch) if processes > 1 => {
                let set_aside = world.setting_aside(settings.result_files.clone());
                world.on_abort(set_aside.clone());
                world.form(&launch, &variables).inspect_err(set_aside)?
            }
            None if settings.rendezvous.is_some() && !settings.standalone => fail!(
                Usage,
                "--rendezvous was given, but no launcher says how many processes there are\n\
                 Start under mpirun, srun or torchrun, or set RANK and WORLD_SIZE."
            ),
            _ => {}
        }
        if world.can_start_mpi.is_err() {
            lock(&world.channel).take();
        }
        Ok(Arc::new(world))
    }

    /// What a process does for a process 0 that may never have started.
    fn setting_aside(&self, files: Vec<PathBuf>) -> impl Fn(&Failure) + Clone + use<> {
        let process = Arc::downgrade(&self.process);
        let is_unanswered = |it: Arc<Process>| it.index > 0 && it.secret.get().is_none();
        move |_| {
            if process.upgrade().is_some_and(is_unanswered) {
                // The failure is announced anyway, and outranks any trouble here.
                (files.iter()).for_each(|file| drop(ResultFile::set_aside(file)));
            }
        }
    }

    pub fn process(&self) -> usize {
        self.process.index
    }

    pub fn processes(&self) -> usize {
        self.process.processes
    }

    /// This process's index among the job's processes on its host, or `LOCAL_RANK` where given.
    pub fn local_process(&self) -> usize {
        self.process.on_host.get().map_or(0, |&(index, _)| index)
    }

    pub fn local_processes(&self) -> usize {
        self.process.on_host.get().map_or(1, |&(_, count)| count)
    }

    pub fn host(&self) -> &str {
        &self.process.host
    }

    /// Whether a launcher started this process and `--standalone` was not given.
    pub fn is_launched(&self) -> bool {
        self.is_launched
    }

    pub fn set_ranks_per_thread(&self, ranks: usize) {
        self.process.ranks_per_thread.store(ranks, Relaxed);
    }

    pub fn heartbeat(&self, thread: usize) -> &Arc<Heartbeat> {
        self.process.progress.heartbeat(thread)
    }

    /// For the phases that thread 0 goes through on behalf of the others.
    pub fn enter_on_all_threads(&self, phase: Phase) {
        for thread in 0..self.process.settings.threads {
            self.heartbeat(thread).enter(phase, None);
        }
    }

    /// Grows each time this process exchanges something with the others.
    pub fn exchanges(&self) -> u64 {
        self.process.progress.joint_steps() / 2
    }

    /// Starts MPI unless it is running. It is left until needed, as it is slow to start and can
    /// start only once in a launcher step. Called from thread 0, by every process.
    pub fn start_mpi(&self) -> Result<()> {
        self.can_start_mpi.clone()?;
        #[cfg(feature = "mpi")]
        mpi::start(&self.process)?;
        Ok(())
    }

    /// A barrier fast enough for a timed loop, if the job has one (MPI's); else does nothing
    /// and returns false on every process. Called from thread 0 only. The first call may start
    /// MPI, so make one before timing.
    pub fn fast_barrier(&self) -> Result<bool> {
        if self.processes() == 1 {
            return Ok(true);
        }
        if self.can_start_mpi.is_err() || self.process.has_left.load(Relaxed) {
            return Ok(false);
        }
        self.start_mpi()?;
        self.heartbeat(0).beat();
        #[cfg(feature = "mpi")]
        mpi::barrier()?;
        Ok(true)
    }

    /// Runs `hook` if the job is aborted, on a thread of its own while the others may still run.
    /// Hooks run in order on every process, and have 1.5 s between them at the least.
    pub fn on_abort(&self, hook: impl Fn(&Failure) + Send + Sync + 'static) {
        lock(&self.process.abort.hooks).push(Arc::new(hook));
    }

    /// Ends every process of the job, showing the first cause once.
    pub fn abort(&self, mut failure: Failure) -> ! {
        if self.processes() > 1 {
            self.await_cause_of(&failure);
            failure.message += &format!("\nFirst seen by {}.", self.process.own_name());
        }
        self.process.abort_job(failure)
    }

    /// NCCL may notice a dead peer before we do, but cannot say which it is.
    fn await_cause_of(&self, failure: &Failure) {
        let rule = advice::diagnose(&failure.message).filter(|_| failure.kind == Kind::Nccl);
        if rule.is_some_and(|rule| rule.role == advice::MessageRole::FollowOn) {
            let deadline = Instant::now() + WAIT_FOR_CAUSE;
            while !self.process.abort.has_begun() && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(10));
            }
            self.halt_if_aborting();
        }
    }

    /// Keeps the caller from carrying on, or exiting as if all were well, while the hooks run.
    pub(super) fn halt_if_aborting(&self) {
        if self.process.abort.has_begun() {
            let failure = Kind::Internal.because("the job was aborted");
            self.process.abort_job(failure);
        }
    }

    /// Leaves the job in good order. Called from thread 0, by every process.
    ///
    /// From here a process may exit without ending the others, though a launcher kills them if
    /// its code is not 0. [`Self::fold`] still works, so one last fold after process 0 has
    /// printed keeps its output safe.
    pub fn leave(&self) -> Result<()> {
        #[cfg(feature = "mpi")]
        mpi::finish(&self.process)?;
        lock(&self.channel).take();
        match self.process.has_left.swap(true, Relaxed) {
            true => Ok(()),
            false => self.barrier(),
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.halt_if_aborting();
    }
}
